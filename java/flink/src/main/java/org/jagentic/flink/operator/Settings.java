package org.jagentic.flink.operator;

import java.util.HashMap;
import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.jagentic.core.json.Json;

/**
 * A workflow's {@code runtime.flink}, checked and completed by the Python side. A setting that is
 * absent is null or 0, and leaves the choice to the cluster.
 */
public record Settings(
    long parallelism,
    long checkpointIntervalMs,
    String checkpointDir,
    String savepointDir,
    String stateBackend,
    long stateTtlMs) {

  public static Settings of(Map<String, Object> document) {
    Map<String, Object> flink = Json.asMap(Json.asMap(document.get("runtime")).get("flink"));
    return new Settings(
        (Long) flink.getOrDefault("parallelism", 0L),
        (Long) flink.getOrDefault("checkpoint_interval", 0L),
        (String) flink.get("checkpoint_dir"),
        (String) flink.get("savepoint_dir"),
        (String) flink.get("state_backend"),
        (Long) flink.getOrDefault("state_ttl_ms", 0L));
  }

  /** The same in Flink's terms. */
  public Configuration configuration() {
    Map<String, String> flink = new HashMap<>();
    if (parallelism > 0) {
      flink.put("parallelism.default", Long.toString(parallelism));
    }
    if (checkpointIntervalMs > 0) {
      flink.put("execution.checkpointing.interval", checkpointIntervalMs + " ms");
    }
    if (checkpointDir != null) {
      flink.put("execution.checkpointing.storage", "filesystem");
      flink.put("execution.checkpointing.dir", checkpointDir);
    }
    if (savepointDir != null) {
      flink.put("execution.checkpointing.savepoint-dir", savepointDir);
    }
    if (stateBackend != null) {
      flink.put("state.backend.type", stateBackend);
      flink.put("execution.checkpointing.incremental", "" + stateBackend.equals("rocksdb"));
    }
    return Configuration.fromMap(flink);
  }
}
