package org.jagentic.core.engine;

import static org.jagentic.core.json.Json.object;

import com.google.re2j.PatternSyntaxException;
import java.net.URLDecoder;
import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import org.jagentic.core.engine.SchemaWalk.Fault;
import org.jagentic.core.engine.Text.Regex;
import org.jagentic.core.engine.Values.NotJson;
import org.jagentic.core.json.Json;
import org.jagentic.core.json.JsonException;

/** JSON Schema checks, with a message that is the same on both engines. */
public final class Schemas {
  // Validators disagree on whether a member that has failed counts as evaluated, so those come
  // last.
  private static final Comparator<Fault> FIRST =
      Comparator.comparing((Fault fault) -> fault.keyword().startsWith("unevaluated"))
          .thenComparing(Fault::pointer, Text.ORDER)
          .thenComparing(Fault::keyword);

  private Schemas() {}

  /**
   * A draft 2020-12 schema. It resolves no reference outside itself, and patterns are RE2.
   *
   * <p>The loader refuses what does not fit that, but an MCP server's schemas come as they are. A
   * pattern, a {@code $ref} or a list of {@code items} that cannot be followed is left for that
   * server to check.
   */
  public static final class Schema {
    private final Map<String, Object> document;
    private final Map<String, Optional<Regex>> patterns = new ConcurrentHashMap<>();

    public Schema(Map<String, Object> document) {
      this.document = document;
    }

    public Map<String, Object> document() {
      return document;
    }

    /**
     * What is wrong with {@code value}, or null. Of several faults, the first by location and
     * keyword.
     */
    public String fault(Object value) {
      List<Fault> faults = new SchemaWalk(this, value, "").against(document).faults();
      if (faults.isEmpty()) {
        return null;
      }
      Fault first = Collections.min(faults, FIRST);
      String place = first.pointer().isEmpty() ? "the value" : first.pointer();
      return place
          + " does not satisfy "
          + Values.render(object(first.keyword(), first.expected()));
    }

    public String faultInText(String text) {
      Object value;
      try {
        value = Values.toJson(Json.parse(text), Values.MAX_DEPTH);
      } catch (JsonException | NotJson e) {
        return "the text is not JSON";
      }
      return fault(value);
    }

    /** Whether the pattern is found in the text; empty if it is not RE2. */
    Optional<Boolean> matches(String pattern, String text) {
      return patterns.computeIfAbsent(pattern, Schemas::regex).map(regex -> regex.foundIn(text));
    }

    /** What {@code #} or {@code #/a/pointer} names, or null. */
    Object resolve(String reference) {
      if (!reference.equals("#") && !reference.startsWith("#/")) {
        return null;
      }
      // URLDecoder reads forms: it takes a plus for a space, and refuses a stray percent sign.
      String escaped = reference.replaceAll("%(?!\\p{XDigit}{2})", "%25").replace("+", "%2B");
      String fragment = URLDecoder.decode(escaped, StandardCharsets.UTF_8);
      Object node = document;
      String[] tokens = fragment.split("/", -1);
      for (int i = 1; i < tokens.length; i++) {
        node = child(node, tokens[i].replace("~1", "/").replace("~0", "~"));
      }
      return node;
    }
  }

  private static Optional<Regex> regex(String source) {
    try {
      return Optional.of(new Regex(source));
    } catch (PatternSyntaxException e) {
      return Optional.empty();
    }
  }

  private static Object child(Object node, String token) {
    if (node instanceof List<?> items && token.matches("[0-9]{1,9}")) {
      int index = Integer.parseInt(token);
      return index < items.size() ? items.get(index) : null;
    }
    return node instanceof Map<?, ?> members ? members.get(token) : null;
  }
}
