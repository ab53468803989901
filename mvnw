#!/bin/sh
# Runs the installed Maven on this checkout, after checking for a JDK 17+ and Maven 3.8+.
set -eu

missing() {
  echo "mvnw: $1 Install it with 'apt install $2' or 'brew install $3'$4." >&2
  exit 2
}

javac=${JAVA_HOME:+$JAVA_HOME/bin/}javac
jdk=$("$javac" -version 2>&1 | sed -n 's/^javac \([0-9]*\).*/\1/p')
[ "${jdk:-0}" -ge 17 ] ||
  missing "'$javac' is not a JDK 17 or later." openjdk-17-jdk-headless openjdk@17 ", or set JAVA_HOME"

mvn=${MAVEN_HOME:+$MAVEN_HOME/bin/}mvn
maven=$("$mvn" --batch-mode --version 2>/dev/null | sed -n 's/.*Apache Maven \([0-9.]*\).*/\1/p')
case $maven in
  "" | [12].* | 3.[0-7].*) missing "'$mvn' is not Maven 3.8 or later." maven maven ", or set MAVEN_HOME" ;;
esac

cd "$(dirname "$0")"
exec "$mvn" "$@"
