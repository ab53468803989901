package org.jagentic.connectors.models;

import java.util.ArrayList;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Consumer;
import org.jagentic.core.engine.Requests.ModelCall;
import org.jagentic.core.engine.Requests.Reply;
import org.jagentic.core.engine.Requests.Usage;
import org.jagentic.core.engine.Values;
import org.jagentic.core.json.Json;

/**
 * A model's reply while it is being read, whole or as a stream.
 *
 * <p>Servers that claim one format differ in how they write tool calls, so every provider reads
 * them through this.
 */
final class Draft {
  /** The server has said that the reply is over. */
  boolean finished;

  /** The token limit ended it. */
  boolean cut;

  /** The server stopped it for its content. */
  boolean filtered;

  private final Consumer<String> onText;
  private final StringBuilder text = new StringBuilder();
  private final List<Call> calls = new ArrayList<>();
  private Long inputTokens;
  private Long outputTokens;
  private long chars;

  private static final class Call {
    final Object slot;
    final String id;
    final StringBuilder args = new StringBuilder();
    String name;

    Call(Object slot, String id, String name) {
      this.slot = slot;
      this.id = id;
      this.name = name;
    }

    /** Whether a fragment in this call's slot opens another call rather than continue this one. */
    boolean isFollowedBy(String nextId, String nextName, String nextArgs) {
      if (nextName.isEmpty() || name.isEmpty()) {
        return false;
      }
      if (!nextId.isEmpty() && !nextId.equals(id)) {
        return true;
      }
      String written = args.toString().strip();
      return !nextArgs.isBlank() && written.endsWith("}") && arguments(written) != null;
    }
  }

  Draft(Consumer<String> onText) {
    this.onText = onText;
  }

  long chars() {
    return chars;
  }

  void addText(Object value) {
    String piece = string(value);
    text.append(piece);
    chars += piece.length();
    if (onText != null && !piece.isEmpty()) {
      onText.accept(piece);
    }
  }

  /**
   * A call or a fragment of one.
   *
   * @param slot where the server says it belongs
   * @param args JSON or its text
   */
  void addCall(Object slot, Object id, Object name, Object args) {
    Call fragment = new Call(slot, string(id), string(name));
    String more = args == null ? "" : Values.render(args);
    Call call = continuedBy(fragment);
    if (call == null || call.isFollowedBy(fragment.id, fragment.name, more)) {
      call = fragment;
      calls.add(call);
    } else if (!fragment.name.equals(call.name)) {
      call.name += fragment.name;
    }
    call.args.append(more);
    chars += more.length();
  }

  void addWholeCall(Object id, Object name, Object args) {
    addCall("whole " + calls.size(), id, name, args);
  }

  void count(Object input, Object output) {
    inputTokens = input instanceof Long tokens ? tokens : inputTokens;
    outputTokens = output instanceof Long tokens ? tokens : outputTokens;
  }

  /** Each call once, under an id of its own. Arguments that may have been cut short are null. */
  Reply reply(int step) {
    List<ModelCall> asked = new ArrayList<>();
    for (Call call : distinctCalls()) {
      boolean taken = call.id.isEmpty() || asked.stream().anyMatch(c -> c.id().equals(call.id));
      String id = taken ? "call_" + step + "_" + asked.size() : call.id;
      boolean cutShort = cut && call == calls.get(calls.size() - 1);
      asked.add(new ModelCall(id, call.name, cutShort ? null : arguments(call.args.toString())));
    }
    boolean counted = inputTokens != null || outputTokens != null;
    Usage usage = counted ? new Usage(orZero(inputTokens), orZero(outputTokens)) : null;
    return new Reply(text.toString(), List.copyOf(asked), usage);
  }

  /** The last call with the fragment's id, else the last in its slot. */
  private Call continuedBy(Call fragment) {
    Call inSlot = null;
    Call named = null;
    for (Call call : calls) {
      boolean sameSlot = Objects.equals(call.slot, fragment.slot);
      boolean sameId = !fragment.id.isEmpty() && call.id.equals(fragment.id);
      inSlot = sameSlot ? call : inSlot;
      named = sameId && (sameSlot || fragment.name.isEmpty()) ? call : named;
    }
    return named != null ? named : inSlot;
  }

  private Collection<Call> distinctCalls() {
    Map<Object, Call> distinct = new LinkedHashMap<>();
    for (Call call : calls) {
      Object key = call.id.isEmpty() ? call : List.of(call.id, call.name, call.args.toString());
      distinct.putIfAbsent(key, call);
    }
    return distinct.values();
  }

  private static long orZero(Long tokens) {
    return tokens == null ? 0 : tokens;
  }

  private static String string(Object value) {
    return value == null ? "" : (String) value;
  }

  private static Map<String, Object> arguments(String text) {
    try {
      Object value = text.isBlank() ? null : Json.parse(text);
      value = Values.toJson(value, Long.MAX_VALUE, Values.MAX_DEPTH);
      return value == null ? Json.object() : value instanceof Map ? Json.asMap(value) : null;
    } catch (IllegalArgumentException notJson) {
      return null;
    }
  }
}
