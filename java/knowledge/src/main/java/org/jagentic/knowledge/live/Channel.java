package org.jagentic.knowledge.live;

import java.io.UncheckedIOException;
import java.util.List;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.source.Source;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Collector;
import org.jagentic.core.engine.Block;
import org.jagentic.core.engine.Identity;
import org.jagentic.core.json.Json;
import org.slf4j.LoggerFactory;

/** Where a stream's elements come from: a list, a Kafka topic, a webhook or the calls of a tool. */
public record Channel<T>(Block settings, Class<T> type) {
  /** A stream of {@code type}. Unless that is {@code String}, each element is read from JSON. */
  public DataStream<?> open(StreamExecutionEnvironment env) {
    SingleOutputStreamOperator<String> texts = texts(env);
    return type == String.class ? texts : decoded(texts, type);
  }

  /** Adds one call to a channel of the kind {@code calls}. False if too many are unread. */
  public boolean offer(String element) {
    return Feed.named(settings.string("feed")).offer(element) != null;
  }

  /** Flink cannot read an empty list, so this drops the one element of another. */
  static SingleOutputStreamOperator<String> empty(StreamExecutionEnvironment env, String name) {
    return Names.give(name, env.fromData(List.of(""), Types.STRING).setParallelism(1))
        .filter(element -> false)
        .setParallelism(1);
  }

  private SingleOutputStreamOperator<String> texts(StreamExecutionEnvironment env) {
    return switch (settings.string("kind")) {
      case "seeds" -> {
        // A restored job does not read its seeds again, so other seeds must be another source.
        String name =
            "seeds " + Identity.sha256(Json.write(settings.get("seeds"))).substring(0, 12);
        List<String> seeds = settings.strings("seeds");
        yield seeds.isEmpty()
            ? empty(env, name)
            : Names.give(name, env.fromData(seeds, Types.STRING).setParallelism(1));
      }
      case "kafka" -> read(env, "kafka " + settings.string("topic"), KafkaRecords.source(settings));
      case "webhook" -> {
        var hook =
            new Webhook(
                settings.string("host"), settings.count("port", 0), settings.string("path"), type);
        yield read(env, "webhook " + hook.path(), new FeedSource(hook)).setParallelism(1);
      }
      default -> {
        String feed = settings.string("feed");
        var calls = new FeedSource(() -> new FeedSource.Opened(Feed.named(feed), () -> {}));
        yield read(env, "calls of " + settings.string("tool"), calls).setParallelism(1);
      }
    };
  }

  private static SingleOutputStreamOperator<String> read(
      StreamExecutionEnvironment env, String name, Source<String, ?, ?> source) {
    return Names.give(
        name, env.fromSource(source, WatermarkStrategy.noWatermarks(), name, Types.STRING));
  }

  private static <T> DataStream<T> decoded(DataStream<String> texts, Class<T> type) {
    return texts
        .flatMap(
            (String text, Collector<T> out) -> {
              try {
                out.collect(Elements.decode(text, type));
              } catch (UncheckedIOException e) {
                LoggerFactory.getLogger(Channel.class)
                    .warn("skipped an element: {}", e.getMessage());
              }
            },
            TypeInformation.of(type))
        .setParallelism(texts.getParallelism());
  }
}
