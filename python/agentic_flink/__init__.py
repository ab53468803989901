"""The JVM runtimes of Agentic Flink, reached through JPype."""
