package org.jagentic.core.json;

import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * JSON as plain Java values: {@code Map<String, Object>} in insertion order, {@code List<Object>},
 * {@code String}, {@code Long}, {@code BigInteger}, {@code Double}, {@code Boolean} and null.
 *
 * <p>Numbers are written as Python writes them, so both engines produce the same text.
 */
public final class Json {
  private Json() {}

  /**
   * Reads one JSON value.
   *
   * @throws JsonException if the text is anything else
   */
  public static Object parse(String text) {
    return JsonReader.read(text);
  }

  /** Reads one JSON value from UTF-8. */
  public static Object parse(byte[] utf8) {
    return JsonReader.read(utf8);
  }

  /** Reads one JSON object. */
  public static Map<String, Object> parseObject(String text) {
    Object value = parse(text);
    if (!(value instanceof Map)) {
      throw new JsonException("expected a JSON object");
    }
    return asMap(value);
  }

  /**
   * Compact ASCII text, for storage and transport. Escaping the rest keeps lone surrogates intact.
   *
   * @throws JsonException if the value is not JSON
   */
  public static String write(Object value) {
    return JsonWriter.text(value, false, true);
  }

  /** Appends what {@link #write(Object)} returns. */
  public static StringBuilder write(StringBuilder out, Object value) {
    return out.append(write(value));
  }

  /** Compact text in which only what JSON forbids is escaped. Size limits are measured on it. */
  public static String compact(Object value) {
    return JsonWriter.text(value, false, false);
  }

  /** The text of Python's {@code json.dumps(value, ensure_ascii=False)}, for people and models. */
  public static String dumps(Object value) {
    return JsonWriter.text(value, true, false);
  }

  /** A new, modifiable object from alternating keys and values. Values may be null. */
  public static Map<String, Object> object(Object... keysAndValues) {
    // A table of eight holds the six members that most payloads stay within.
    Map<String, Object> object = new LinkedHashMap<>(Math.max(8, keysAndValues.length * 3 / 4));
    for (int i = 0; i < keysAndValues.length; i += 2) {
      object.put((String) keysAndValues[i], keysAndValues[i + 1]);
    }
    return object;
  }

  /** A value known to be an object; null reads as an empty one. */
  @SuppressWarnings("unchecked")
  public static Map<String, Object> asMap(Object value) {
    return value == null ? Map.of() : (Map<String, Object>) value;
  }

  /** A value known to be an array of {@code T}; null reads as an empty one. */
  @SuppressWarnings("unchecked")
  public static <T> List<T> asList(Object value) {
    return value == null ? List.of() : (List<T>) value;
  }
}
