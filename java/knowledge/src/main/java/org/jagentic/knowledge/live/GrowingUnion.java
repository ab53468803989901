package org.jagentic.knowledge.live;

import java.lang.reflect.Field;
import java.util.List;
import org.apache.flink.api.dag.Transformation;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.transformations.UnionTransformation;

/**
 * A union that takes more streams after an operator has been attached to it.
 *
 * <p>Flink has no API for this, but it reads a union's inputs only when it builds the job's graph.
 */
final class GrowingUnion {
  final DataStream<String> stream;
  private final List<Transformation<String>> inputs;

  @SuppressWarnings("unchecked")
  GrowingUnion(DataStream<String> first) {
    var union = new UnionTransformation<>(List.of(first.getTransformation()));
    stream = new DataStream<>(first.getExecutionEnvironment(), union);
    try {
      Field field = UnionTransformation.class.getDeclaredField("inputs");
      field.setAccessible(true);
      inputs = (List<Transformation<String>>) field.get(union);
    } catch (ReflectiveOperationException e) {
      throw new IllegalStateException("a live corpus needs Flink 2.2", e);
    }
  }

  void add(DataStream<String> more) {
    inputs.add(more.getTransformation());
  }

  int size() {
    return inputs.size();
  }
}
