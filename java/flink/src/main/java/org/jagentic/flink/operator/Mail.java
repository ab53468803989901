package org.jagentic.flink.operator;

import java.io.Serializable;
import java.util.LinkedHashMap;
import java.util.Map;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.jagentic.core.json.Json;
import org.jagentic.core.json.JsonException;

/**
 * What goes into the turn operator and what comes out of it.
 *
 * @param key the conversation, which decides the subtask
 * @param ticket pairs an answer with the caller who waits for it: positive for a caller in this
 *     process, negative for one behind the {@link Switchboard}, else {@link #NO_TICKET}
 * @param body JSON, as each {@link Kind} describes
 */
public record Mail(String key, Kind kind, long ticket, String body) implements Serializable {
  public static final long NO_TICKET = 0;

  /** Fails rather than falling back to Kryo if this record ever stops being a POJO to Flink. */
  public static final TypeInformation<Mail> TYPE = Types.POJO(Mail.class);

  /** Queued mail is stored with its kind's name, so names are part of the savepoint format. */
  public enum Kind {
    /** A turn or a signal, answered by its {@link #RESULT}. */
    TURN,
    /** The last question that the turn with this id has asked, or 0. */
    QUESTION,
    /** Finish what a crash left and fire due wake timers; answered with those turns' results. */
    ATTEND,
    /** Erase the conversation. */
    FORGET,
    /** The log of the conversation with this id. It does not wait for a running turn. */
    EVENTS,
    /** {@code [limit, after]}: a page of the subtask's conversations. */
    CONVERSATIONS,
    /** The subtask's suspended turns. */
    PENDING,
    /** The subtask's conversations that a crash left unfinished. */
    UNFINISHED,
    /** {@code [user, facts]}: store them. */
    REMEMBER,
    /** The facts about this user. */
    FACTS,
    /** A manual clock has moved: look at the subtask's alarms, and list those woken. */
    TICK,

    /** Out: the result of a turn. */
    RESULT,
    /** Out: the answer to mail that is not a turn. */
    ANSWER,
    /** Out: the store failed. The body is a message, not JSON. */
    FAILURE,
    /** From a source: a record that is no turn, bound for the dead letters. */
    UNREADABLE;

    boolean keepsOrder() {
      return this == TURN || this == QUESTION || this == ATTEND || this == FORGET;
    }

    boolean isOutput() {
      return this == RESULT || this == ANSWER || this == FAILURE;
    }
  }

  /**
   * A turn from a stream. A stream can replay, and a signal that named no question could then
   * answer a later one, so it is given a question that the engine refuses.
   */
  public static Mail fromStream(String json) {
    Object turn = parse(json);
    return new Mail(
        keyOf(turn), Kind.TURN, NO_TICKET, lacksQuestion(turn) ? stamp(turn, -1) : json);
  }

  /** The JSON's value. Text that is not JSON stays text, which the engine refuses as a turn. */
  public static Object parse(String json) {
    try {
      return Json.parse(json);
    } catch (JsonException notJson) {
      return json;
    }
  }

  /** A turn with no usable conversation id still needs a subtask to refuse it. */
  public static String keyOf(Object turn) {
    return turn instanceof Map<?, ?> fields && fields.get("conversation_id") instanceof String id
        ? id
        : "";
  }

  public static boolean lacksQuestion(Object turn) {
    return turn instanceof Map<?, ?> fields
        && fields.get("signal") instanceof Map<?, ?> signal
        && signal.get("question") == null;
  }

  /** The signal as JSON, answering this question. */
  public static String stamp(Object turn, long question) {
    Map<String, Object> fields = new LinkedHashMap<>(Json.asMap(turn));
    Map<String, Object> signal = new LinkedHashMap<>(Json.asMap(fields.get("signal")));
    signal.put("question", question);
    fields.put("signal", signal);
    return Json.write(fields);
  }

  Mail reply(Kind as, String content) {
    return new Mail(key, as, ticket, content);
  }
}
