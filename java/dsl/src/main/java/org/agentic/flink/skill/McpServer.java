package org.agentic.flink.skill;

import java.util.List;

/** A server of tools: a {@code command} to start, or else a {@code url}. */
public record McpServer(String name, List<String> command, String url) {
  public McpServer {
    command = List.copyOf(command);
  }
}
