package org.jagentic.knowledge.live;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Map;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.DeserializationFeature;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.jagentic.core.json.Json;
import org.jagentic.core.json.JsonException;

/** Every stream here carries text, a JSON object where there are fields, so none needs Kryo. */
final class Elements {
  private static final ObjectMapper MAPPER =
      new ObjectMapper().enable(DeserializationFeature.FAIL_ON_TRAILING_TOKENS);

  private Elements() {}

  /** The fields of a JSON object. Any other text is the one field {@code plainKey}. */
  static Map<String, Object> fields(String element, String plainKey) {
    try {
      return Json.parseObject(element);
    } catch (JsonException plainText) {
      return Json.object(plainKey, element);
    }
  }

  /** The first of these fields that is text or a number, or null. */
  static String first(Map<String, Object> fields, String... keys) {
    for (String key : keys) {
      if (fields.get(key) instanceof String || fields.get(key) instanceof Number) {
        return fields.get(key).toString();
      }
    }
    return null;
  }

  /** A stream of maps or other objects, as JSON. */
  @SuppressWarnings("unchecked")
  static DataStream<String> texts(DataStream<?> stream) {
    if (stream.getType().equals(Types.STRING)) {
      return (DataStream<String>) stream;
    }
    return stream
        .map(element -> MAPPER.writeValueAsString(element), Types.STRING)
        .setParallelism(stream.getParallelism());
  }

  static <T> T decode(String json, Class<T> type) {
    try {
      T value = type == String.class ? type.cast(json) : MAPPER.readValue(json, type);
      if (value == null) {
        throw new IOException("it is null");
      }
      return value;
    } catch (IOException e) {
      throw new UncheckedIOException("this is not the JSON of a " + type.getName(), e);
    }
  }
}
