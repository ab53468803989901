package org.jagentic.core.engine;

import static org.jagentic.core.json.Json.object;

import java.net.URLDecoder;
import java.nio.charset.StandardCharsets;
import java.util.Collection;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;
import org.jagentic.core.engine.SchemaWalk.Fault;
import org.jagentic.core.engine.Text.Regex;
import org.jagentic.core.engine.Values.NotJson;
import org.jagentic.core.json.Json;
import org.jagentic.core.json.JsonException;

/** JSON Schema checks, with a message that is the same on both engines. */
public final class Schemas {
  private Schemas() {}

  /**
   * A draft 2020-12 schema. It resolves no reference outside itself, and {@code pattern} is RE2.
   */
  public static final class Schema {
    private final Map<String, Object> document;
    private final Map<String, Regex> patterns = new ConcurrentHashMap<>();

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
      Fault first =
          Collections.min(
              faults,
              Comparator.comparing(Fault::pointer, Text.ORDER).thenComparing(Fault::keyword));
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

    boolean matches(String pattern, String text) {
      return patterns.computeIfAbsent(pattern, Regex::new).foundIn(text);
    }

    /** What {@code #}, {@code #/a/pointer} or {@code #anchor} names, or null. */
    Object resolve(String reference) {
      if (!reference.startsWith("#")) {
        return null;
      }
      String fragment =
          URLDecoder.decode(reference.substring(1).replace("+", "%2B"), StandardCharsets.UTF_8);
      if (!fragment.isEmpty() && !fragment.startsWith("/")) {
        return anchored(document, fragment);
      }
      Object node = document;
      String[] tokens = fragment.split("/", -1);
      for (int i = 1; i < tokens.length; i++) {
        node = child(node, tokens[i].replace("~1", "/").replace("~0", "~"));
      }
      return node;
    }
  }

  private static Object child(Object node, String token) {
    if (node instanceof List<?> items && token.matches("[0-9]{1,9}")) {
      int index = Integer.parseInt(token);
      return index < items.size() ? items.get(index) : null;
    }
    return node instanceof Map<?, ?> members ? members.get(token) : null;
  }

  private static Object anchored(Object node, String name) {
    Collection<?> children = node instanceof List<?> items ? items : List.of();
    if (node instanceof Map<?, ?> members) {
      if (name.equals(members.get("$anchor")) || name.equals(members.get("$dynamicAnchor"))) {
        return node;
      }
      children = members.values();
    }
    return children.stream()
        .map(child -> anchored(child, name))
        .filter(Objects::nonNull)
        .findFirst()
        .orElse(null);
  }
}
