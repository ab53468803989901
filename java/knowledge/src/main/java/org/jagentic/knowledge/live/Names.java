package org.jagentic.knowledge.live;

import java.util.HashMap;
import java.util.Map;
import java.util.WeakHashMap;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Gives operators the fixed uids by which a savepoint finds them again. */
final class Names {
  private static final Map<StreamExecutionEnvironment, Map<String, Integer>> USES =
      new WeakHashMap<>();

  private Names() {}

  /** A second operator of the same name in a job is numbered. */
  static synchronized <T> SingleOutputStreamOperator<T> give(
      String name, SingleOutputStreamOperator<T> operator) {
    Map<String, Integer> uses =
        USES.computeIfAbsent(operator.getExecutionEnvironment(), job -> new HashMap<>());
    int use = uses.merge(name, 1, Integer::sum);
    return operator.name(name).uid("agentic " + name + " " + use);
  }
}
