<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>org.jagentic</groupId>
    <artifactId>jagentic-parent</artifactId>
    <version>0.1.0</version>
    <relativePath>../../pom.xml</relativePath>
  </parent>

  <artifactId>jagentic-bundle</artifactId>
  <description>Every module and its libraries in one jar: target/agentic-flink.jar.</description>

  <dependencies>
    <dependency>
      <groupId>org.jagentic</groupId>
      <artifactId>jagentic-core</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>org.jagentic</groupId>
      <artifactId>jagentic-jdbc</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>org.jagentic</groupId>
      <artifactId>jagentic-connectors</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>org.jagentic</groupId>
      <artifactId>jagentic-knowledge</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>org.jagentic</groupId>
      <artifactId>jagentic-flink</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>org.jagentic</groupId>
      <artifactId>jagentic-pekko</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>org.jagentic</groupId>
      <artifactId>jagentic-dsl</artifactId>
      <version>${project.version}</version>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-shade-plugin</artifactId>
        <version>3.6.2</version>
        <executions>
          <execution>
            <goals>
              <goal>shade</goal>
            </goals>
            <configuration>
              <outputFile>${project.build.directory}/agentic-flink.jar</outputFile>
              <!-- Relocated so that the jar can sit beside a user's own copies of these libraries.
                   org.sqlite keeps its name because its native code looks classes up by name. -->
              <relocations>
                <relocation>
                  <pattern>com.fasterxml.jackson</pattern>
                  <shadedPattern>org.jagentic.shaded.jackson</shadedPattern>
                </relocation>
                <relocation>
                  <pattern>com.google.re2j</pattern>
                  <shadedPattern>org.jagentic.shaded.re2j</shadedPattern>
                </relocation>
                <relocation>
                  <pattern>org.postgresql</pattern>
                  <shadedPattern>org.jagentic.shaded.postgresql</shadedPattern>
                </relocation>
                <relocation>
                  <pattern>org.apache.pekko</pattern>
                  <shadedPattern>org.jagentic.shaded.pekko</shadedPattern>
                </relocation>
                <relocation>
                  <pattern>com.typesafe.config</pattern>
                  <shadedPattern>org.jagentic.shaded.config</shadedPattern>
                </relocation>
                <relocation>
                  <pattern>scala.</pattern>
                  <shadedPattern>org.jagentic.shaded.scala.</shadedPattern>
                </relocation>
                <relocation>
                  <pattern>^reference\.conf$</pattern>
                  <shadedPattern>org/jagentic/shaded/reference.conf</shadedPattern>
                  <rawString>true</rawString>
                </relocation>
                <relocation>
                  <pattern>org.apache.kafka</pattern>
                  <shadedPattern>org.jagentic.shaded.kafka</shadedPattern>
                </relocation>
                <relocation>
                  <pattern>org.apache.flink.connector.kafka</pattern>
                  <shadedPattern>org.jagentic.shaded.flink.kafka</shadedPattern>
                </relocation>
                <relocation>
                  <pattern>org.apache.flink.streaming.connectors.kafka</pattern>
                  <shadedPattern>org.jagentic.shaded.flink.streaming.kafka</shadedPattern>
                </relocation>
              </relocations>
              <transformers>
                <transformer implementation="org.apache.maven.plugins.shade.resource.ServicesResourceTransformer"/>
                <transformer implementation="org.apache.maven.plugins.shade.resource.ApacheNoticeResourceTransformer">
                  <addHeader>false</addHeader>
                </transformer>
                <transformer implementation="org.apache.maven.plugins.shade.resource.AppendingTransformer">
                  <resource>META-INF/LICENSE</resource>
                </transformer>
                <transformer implementation="org.apache.maven.plugins.shade.resource.AppendingTransformer">
                  <resource>org/jagentic/shaded/reference.conf</resource>
                </transformer>
                <transformer implementation="org.apache.maven.plugins.shade.resource.ManifestResourceTransformer">
                  <mainClass>org.jagentic.flink.cluster.AgentJob</mainClass>
                </transformer>
              </transformers>
              <filters>
                <filter>
                  <artifact>*:*</artifact>
                  <excludes>
                    <exclude>module-info.class</exclude>
                    <exclude>version.conf</exclude>
                    <!-- We construct our drivers. Listed, they would load whenever JPype starts. -->
                    <exclude>META-INF/services/java.sql.Driver</exclude>
                    <exclude>META-INF/versions/**</exclude>
                    <exclude>META-INF/maven/**</exclude>
                    <exclude>META-INF/native-image/**</exclude>
                    <exclude>META-INF/*.SF</exclude>
                    <exclude>META-INF/*.DSA</exclude>
                    <exclude>META-INF/*.RSA</exclude>
                  </excludes>
                </filter>
                <filter>
                  <artifact>org.checkerframework:*</artifact>
                  <excludes>
                    <exclude>**</exclude>
                  </excludes>
                </filter>
                <!-- Its table connectors would clash by name with a user's own. -->
                <filter>
                  <artifact>org.apache.flink:flink-connector-kafka</artifact>
                  <excludes>
                    <exclude>META-INF/services/**</exclude>
                    <exclude>org/apache/flink/streaming/connectors/kafka/table/**</exclude>
                  </excludes>
                </filter>
              </filters>
            </configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
