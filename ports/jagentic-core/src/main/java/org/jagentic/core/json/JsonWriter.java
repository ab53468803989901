package org.jagentic.core.json;

import java.math.BigInteger;
import java.util.Collection;
import java.util.Map;

/** Writes exactly what Python's {@code json.dumps} writes, which no Jackson setting does. */
enum JsonWriter {
  ASCII(",", ":", '~'),
  COMPACT(",", ":", Character.MAX_VALUE),
  READABLE(", ", ": ", Character.MAX_VALUE);

  private final String comma;
  private final String colon;
  private final char lastUnescaped;

  JsonWriter(String comma, String colon, char lastUnescaped) {
    this.comma = comma;
    this.colon = colon;
    this.lastUnescaped = lastUnescaped;
  }

  void write(StringBuilder out, Object value) {
    if (value instanceof String text) {
      string(out, text);
    } else if (value instanceof Long || value instanceof Integer) {
      out.append(((Number) value).longValue());
    } else if (value == null || value instanceof Boolean || value instanceof BigInteger) {
      out.append(value);
    } else if (value instanceof Double || value instanceof Float) {
      out.append(FloatText.of(((Number) value).doubleValue()));
    } else if (value instanceof Map<?, ?> object) {
      object(out, object);
    } else if (value instanceof Collection<?> array) {
      array(out, array);
    } else {
      throw new JsonException("a " + value.getClass().getSimpleName() + " is not JSON");
    }
  }

  private void object(StringBuilder out, Map<?, ?> object) {
    int first = out.append('{').length();
    for (Map.Entry<?, ?> member : object.entrySet()) {
      if (!(member.getKey() instanceof String key)) {
        throw new JsonException("the key " + member.getKey() + " is not a string");
      }
      if (out.length() > first) {
        out.append(comma);
      }
      string(out, key);
      write(out.append(colon), member.getValue());
    }
    out.append('}');
  }

  private void array(StringBuilder out, Collection<?> array) {
    int first = out.append('[').length();
    for (Object item : array) {
      if (out.length() > first) {
        out.append(comma);
      }
      write(out, item);
    }
    out.append(']');
  }

  private void string(StringBuilder out, String text) {
    out.append('"');
    int copied = 0;
    for (int i = 0; i < text.length(); i++) {
      char c = text.charAt(i);
      if (c < ' ' || c == '"' || c == '\\' || c > lastUnescaped) {
        escape(out.append(text, copied, i), c);
        copied = i + 1;
      }
    }
    // Appending a whole string is an array copy; appending a range goes character by character.
    (copied == 0 ? out.append(text) : out.append(text, copied, text.length())).append('"');
  }

  private static void escape(StringBuilder out, char c) {
    int named = "\"\\\b\f\n\r\t".indexOf(c);
    if (named >= 0) {
      out.append('\\').append("\"\\bfnrt".charAt(named));
      return;
    }
    out.append("\\u");
    for (int shift = 12; shift >= 0; shift -= 4) {
      out.append(Character.forDigit((c >> shift) & 0xf, 16));
    }
  }
}
