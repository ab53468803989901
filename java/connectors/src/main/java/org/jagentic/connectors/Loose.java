package org.jagentic.connectors;

import java.util.Collection;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Reading what other people's servers write, and naming those servers. */
public final class Loose {
  private static final Pattern ORIGIN = Pattern.compile("(?i)(https?://)(?:[^/?#]*@)?([^/?#]*)");

  private Loose() {}

  /** Servers write "nothing" as null, false, or an empty string, array or object. */
  public static boolean present(Object value) {
    return !(value == null
        || Boolean.FALSE.equals(value)
        || "".equals(value)
        || (value instanceof Collection<?> list && list.isEmpty())
        || (value instanceof Map<?, ?> map && map.isEmpty()));
  }

  /** The first of two values that is {@link #present}, else the second. */
  public static Object either(Object first, Object second) {
    return present(first) ? first : second;
  }

  /** Whether reading a value failed because it is not JSON, or not of the expected shape. */
  public static boolean isMisshapen(Throwable failure) {
    return failure instanceof IllegalArgumentException
        || failure instanceof ClassCastException
        || failure instanceof NullPointerException;
  }

  /** A server's address without the user, path and query, which may hold a secret. */
  public static String origin(String url) {
    Matcher match = ORIGIN.matcher(url);
    return match.lookingAt() ? match.group(1) + match.group(2) : url.split("/", 2)[0];
  }
}
