package org.jagentic.knowledge.live;

import java.util.HashMap;
import java.util.Map;
import org.apache.flink.api.common.functions.FlatMapFunction;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.source.Boundedness;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.transformations.WithBoundedness;
import org.apache.flink.util.Collector;
import org.jagentic.core.engine.Block;
import org.jagentic.core.json.Json;

/**
 * A corpus in a job that is being built. Any number of streams may fill and search it, in any
 * order, and all of them meet in one {@link CorpusOperator}.
 */
public final class LiveCorpus {
  private final String name;
  private final Block store;
  private final int dimension;
  private final boolean broadcast;

  private GrowingUnion documents;
  private GrowingUnion questions;
  private CorpusOperator operator;
  private SingleOutputStreamOperator<String> outputs;

  /**
   * Takes {@code name}, {@code dimension}, {@code store} (a {@code vector_store}) and {@code
   * broadcast}.
   */
  public LiveCorpus(Block settings) {
    name = settings.string("name");
    store = settings.block("store");
    dimension = settings.count("dimension", 0);
    broadcast = settings.flag("broadcast");
  }

  public String name() {
    return name;
  }

  /** Gives a receipt for each document, once every copy of the corpus has it. */
  DataStream<String> fill(DataStream<String> embedded) {
    join(embedded.getExecutionEnvironment());
    String route = "receipts " + documents.size();
    documents.add(spread(tagged(embedded, Map.of("route", route))));
    operator.awaitsDocuments &= ends(embedded);
    return outputs
        .getSideOutput(CorpusOperator.route(route))
        .flatMap(new LastReceipt(new HashMap<>()), Types.STRING)
        .name("receipts")
        .setParallelism(1);
  }

  DataStream<String> search(DataStream<String> embedded, long topK) {
    join(embedded.getExecutionEnvironment());
    String route = "citations " + questions.size();
    questions.add(tagged(embedded, Map.of("route", route, "top_k", topK)).rebalance());
    return outputs.getSideOutput(CorpusOperator.route(route));
  }

  private void join(StreamExecutionEnvironment env) {
    if (outputs != null && env.getTransformations().contains(outputs.getTransformation())) {
      return;
    }
    // A union needs one input from the start.
    DataStream<String> none = Channel.empty(env, "start of " + name);
    documents = new GrowingUnion(spread(none));
    questions = new GrowingUnion(none.rebalance());
    operator = new CorpusOperator(store, dimension);
    outputs = documents.stream.connect(questions.stream).transform(name, Types.STRING, operator);
    Names.give("corpus " + name, broadcast ? outputs : outputs.setParallelism(1));
  }

  private DataStream<String> spread(DataStream<String> stream) {
    return broadcast ? stream.broadcast() : stream.global();
  }

  private static DataStream<String> tagged(DataStream<String> stream, Map<String, Object> tags) {
    String opening = Json.write(tags).replace('}', ',');
    return stream
        .map(object -> opening + object.substring(1), Types.STRING)
        .name("route")
        .setParallelism(stream.getParallelism());
  }

  private static boolean ends(DataStream<?> stream) {
    return stream.getTransformation().getTransitivePredecessors().stream()
        .noneMatch(
            step ->
                step instanceof WithBoundedness source
                    && source.getBoundedness() != Boundedness.BOUNDED);
  }

  /** Every copy sees a document before the same checkpoint barrier, so no count outlives one. */
  private record LastReceipt(HashMap<Object, Long> counts)
      implements FlatMapFunction<String, String> {
    @Override
    public void flatMap(String element, Collector<String> out) {
      Map<String, Object> receipt = Json.parseObject(element);
      Object ticket = receipt.remove("ticket");
      if (counts.merge(ticket, 1L, Long::sum).equals(receipt.remove("copies"))) {
        counts.remove(ticket);
        out.collect(Json.write(receipt));
      }
    }
  }
}
