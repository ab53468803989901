package org.jagentic.flink.operator;

import org.apache.flink.runtime.state.KeyGroupRangeAssignment;

/** Which subtask of the turn operator has which key. */
public final class Subtasks {
  /** The number of key groups. Every savepoint depends on it, so it can never change. */
  public static final int MAX_PARALLELISM = 128;

  private Subtasks() {}

  static int owner(String key, int parallelism) {
    return KeyGroupRangeAssignment.assignKeyToParallelOperator(key, MAX_PARALLELISM, parallelism);
  }

  /** A key that reaches this subtask, for mail that concerns no one conversation. */
  public static String address(int subtask, int parallelism) {
    for (int n = 0; ; n++) {
      String key = "system:subtask:" + n;
      if (owner(key, parallelism) == subtask) {
        return key;
      }
    }
  }
}
