"""Builds the jar and packs it into the wheel, so that one `pip install` gives every runtime."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

BUILT = "java/bundle/target/agentic-flink.jar"
PACKED = "agentic_flink/_jars/agentic-flink.jar"
SKIP = "AGENTIC_FLINK_SKIP_JAR"

_TOOL_MISSING = 2  # What mvnw exits with when it finds no JDK or no Maven.


class JarHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        obstacle = f"{SKIP} is set." if os.environ.get(SKIP) else _build(Path(self.root))
        if obstacle:
            _tell(f"agentic-flink is built with no jars, so only the `local` runtime will work. {obstacle}")
        elif version != "editable":  # An editable install finds the jar where Maven left it.
            build_data["force_include"][str(Path(self.root, BUILT))] = PACKED


def _build(root: Path) -> str | None:
    """Run Maven. Returns what is missing if it cannot run, and raises if it ran and failed."""
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("javac", path=os.path.join(home, "bin") if home else None):
        return "Install a JDK 17 or later and Maven, then install the package again."
    if not (shell := shutil.which("sh")):
        return "Building the jar needs a POSIX shell."
    command = [shell, "mvnw", "--quiet", "--batch-mode", "-Dmaven.test.skip", "package"]
    command.append(
        "-Dmaven.compiler.failOnWarning=false"
    )  # A newer JDK's new warning must not stop an install.
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, errors="replace")
    if done.returncode == _TOOL_MISSING:
        return done.stderr.strip()
    if done.returncode != 0:
        raise RuntimeError(f"{done.stdout}{done.stderr}\nMaven failed. Set {SKIP}=1 to install with no jars.")
    return None


def _tell(message: str) -> None:
    print(message, file=sys.stderr)
    # pip shows a build's output only when it fails, so the person at the terminal is told directly.
    if not sys.stderr.isatty() and not os.environ.get(SKIP):
        with contextlib.suppress(OSError), open("/dev/tty", "w") as terminal:
            print(f"\n{message}", file=terminal)
