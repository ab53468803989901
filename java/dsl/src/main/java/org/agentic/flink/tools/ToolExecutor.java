package org.agentic.flink.tools;

import java.util.Map;
import java.util.concurrent.CompletableFuture;

/** A tool as Java code calls it. */
public interface ToolExecutor {
  /** Never throws: a call that goes wrong gives a failed future. */
  CompletableFuture<Object> execute(Map<String, Object> arguments);

  String getToolId();

  String getDescription();
}
