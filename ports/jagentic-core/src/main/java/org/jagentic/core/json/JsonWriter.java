package org.jagentic.core.json;

import com.fasterxml.jackson.core.io.NumberOutput;
import java.math.BigInteger;
import java.util.Arrays;
import java.util.Collection;
import java.util.Map;

/**
 * Writes exactly what Python's {@code json.dumps} writes, which no Jackson setting does.
 *
 * <p>Writing is the largest part of a turn's work, so it fills an array that its thread keeps,
 * which is faster than growing a {@code StringBuilder} for each text.
 */
final class JsonWriter {
  private static final int KEPT_CHARS = 8192;

  private static final ThreadLocal<char[]> BUFFERS =
      ThreadLocal.withInitial(() -> new char[KEPT_CHARS]);

  private final boolean spaced;
  private final char lastUnescaped;
  private char[] out = BUFFERS.get();
  private int length;

  private JsonWriter(boolean spaced, boolean ascii) {
    this.spaced = spaced;
    this.lastUnescaped = ascii ? '~' : Character.MAX_VALUE;
  }

  static String text(Object value, boolean spaced, boolean ascii) {
    JsonWriter writer = new JsonWriter(spaced, ascii);
    writer.write(value);
    return new String(writer.out, 0, writer.length);
  }

  private void write(Object value) {
    if (value instanceof String text) {
      string(text);
    } else if (value instanceof Long || value instanceof Integer) {
      reserve(20);
      length = NumberOutput.outputLong(((Number) value).longValue(), out, length);
    } else if (value instanceof Map<?, ?> object) {
      object(object);
    } else if (value == null || value instanceof Boolean || value instanceof BigInteger) {
      append(String.valueOf(value));
    } else if (value instanceof Double || value instanceof Float) {
      append(FloatText.of(((Number) value).doubleValue()));
    } else if (value instanceof Collection<?> array) {
      array(array);
    } else {
      throw new JsonException("a " + value.getClass().getSimpleName() + " is not JSON");
    }
  }

  private void object(Map<?, ?> object) {
    append('{');
    int first = length;
    if (!object.isEmpty()) {
      for (Map.Entry<?, ?> member : object.entrySet()) {
        if (!(member.getKey() instanceof String key)) {
          throw new JsonException("the key " + member.getKey() + " is not a string");
        }
        if (length > first) {
          separate(',');
        }
        string(key);
        separate(':');
        write(member.getValue());
      }
    }
    append('}');
  }

  private void array(Collection<?> array) {
    append('[');
    int first = length;
    for (Object item : array) {
      if (length > first) {
        separate(',');
      }
      write(item);
    }
    append(']');
  }

  private void string(String text) {
    reserve(text.length() + 2);
    char[] chars = out;
    int at = length;
    chars[at++] = '"';
    for (int i = 0; i < text.length(); i++) {
      char c = text.charAt(i);
      if (needsEscape(c)) {
        length = at;
        escapeFrom(text, i);
        return;
      }
      chars[at++] = c;
    }
    chars[at] = '"';
    length = at + 1;
  }

  private void escapeFrom(String text, int start) {
    for (int i = start; i < text.length(); i++) {
      char c = text.charAt(i);
      if (needsEscape(c)) {
        escape(c);
      } else {
        append(c);
      }
    }
    append('"');
  }

  private boolean needsEscape(char c) {
    return c < ' ' || c == '"' || c == '\\' || c > lastUnescaped;
  }

  private void escape(char c) {
    int named = "\"\\\b\f\n\r\t".indexOf(c);
    append('\\');
    if (named >= 0) {
      append("\"\\bfnrt".charAt(named));
      return;
    }
    append('u');
    for (int shift = 12; shift >= 0; shift -= 4) {
      append(Character.forDigit((c >> shift) & 0xf, 16));
    }
  }

  private void separate(char mark) {
    append(mark);
    if (spaced) {
      append(' ');
    }
  }

  private void append(char c) {
    reserve(1);
    out[length++] = c;
  }

  private void append(String text) {
    reserve(text.length());
    text.getChars(0, text.length(), out, length);
    length += text.length();
  }

  private void reserve(int chars) {
    if (chars > out.length - length) {
      out = Arrays.copyOf(out, Math.toIntExact(length * 3L / 2 + chars));
    }
  }
}
