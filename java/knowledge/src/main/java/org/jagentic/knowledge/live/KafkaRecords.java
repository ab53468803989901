package org.jagentic.knowledge.live;

import java.nio.charset.StandardCharsets;
import java.util.Map;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.OffsetResetStrategy;
import org.jagentic.core.engine.Block;
import org.jagentic.core.json.Json;

/**
 * A topic's records as text. As documents, a record's key names its document and a tombstone
 * removes it, so a compacted topic is a corpus.
 */
record KafkaRecords(boolean asDocuments) implements KafkaRecordDeserializationSchema<String> {
  @SuppressWarnings("deprecation") // The connector takes no other way of naming the strategy.
  static KafkaSource<String> source(Block settings) {
    return KafkaSource.<String>builder()
        .setBootstrapServers(settings.string("bootstrap_servers"))
        .setTopics(settings.string("topic"))
        .setGroupId(settings.string("group_id"))
        .setStartingOffsets(OffsetsInitializer.committedOffsets(OffsetResetStrategy.EARLIEST))
        .setProperty("isolation.level", "read_committed")
        .setDeserializer(new KafkaRecords(settings.flag("documents")))
        .build();
  }

  @Override
  public void deserialize(ConsumerRecord<byte[], byte[]> record, Collector<String> out) {
    String value = record.value() == null ? "" : new String(record.value(), StandardCharsets.UTF_8);
    if (asDocuments && record.key() != null) {
      Map<String, Object> document = Elements.fields(value, "text");
      document.put("source_id", new String(record.key(), StandardCharsets.UTF_8));
      out.collect(Json.write(document));
    } else if (record.value() != null) {
      out.collect(value);
    }
  }

  @Override
  public TypeInformation<String> getProducedType() {
    return Types.STRING;
  }
}
