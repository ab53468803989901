package org.jagentic.core.engine;

import static org.jagentic.core.json.Json.object;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNotEquals;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jagentic.core.engine.Delivery.InputLimits;
import org.jagentic.core.engine.Log.Commit;
import org.jagentic.core.engine.Log.Loaded;
import org.jagentic.core.engine.Log.Segment;
import org.jagentic.core.engine.Requests.CallTool;
import org.jagentic.core.engine.Requests.Request;
import org.jagentic.core.engine.Requests.Returned;
import org.jagentic.core.json.Json;
import org.junit.jupiter.api.Test;

/**
 * The engine's contract with its driver. {@code tests/engines} compares everything else with the
 * Python engine.
 */
class HandlingTest {
  private static final Plan PLAN =
      Plan.of(
          Json.parseObject(
              """
      {"agent": {"paths": {"shop": {"tool_triggers": {"buy": "pay"}}}},
       "tools": [{"id": "pay", "kind": "http", "effect": "non_idempotent"}]}"""));

  private final Conversation head = new Conversation();
  private final Map<String, List<Map<String, Object>>> turns = new HashMap<>();

  @Test
  void anInstantTurnTakesOneCommit() {
    Handling handling = deliver("t1", "text", "hello");

    assertEquals(List.of(), step(handling));
    assertEquals(
        "[shop] I can help with shop questions. You said: \"hello\"",
        handling.result().get("reply"));
    assertEquals(turns.get("t1"), handling.result().get("events"));
  }

  @Test
  void aCallIsAskedForTogetherWithTheCommitOfItsIntent() {
    Handling handling = deliver("t1", "text", "buy");

    CallTool call = assertInstanceOf(CallTool.class, step(handling).get(0));
    assertEquals(List.of("turn_received", "routed", "brain_started", "tool_intent"), types("t1"));
    handling.answer(call, new Returned(1e7));
    step(handling);
    assertEquals("[shop] pay returned 10000000.0", handling.result().get("reply"));
  }

  @Test
  void theNextDeliverySuspendsAPaymentThatACrashLeftOpen() {
    step(deliver("t1", "text", "buy"));
    Handling next = deliver("t2", "text", "hello");

    assertEquals(List.of(), step(next));
    assertEquals("suspended", next.others().get(0).get("status"));
    assertEquals("completed", next.result().get("status"));
  }

  @Test
  void notAppliedAllowsOneMoreCallUnderTheSameKey() {
    CallTool first = (CallTool) step(deliver("t1", "text", "buy")).get(0);
    step(loaded(Handling.attend(PLAN, "c")));
    Map<String, Object> signal =
        object("resolution", "not_applied", "question", head.nextSequence() - 1);

    CallTool second = (CallTool) step(deliver("t1", "signal", signal)).get(0);
    assertEquals(first.idempotencyKey(), second.idempotencyKey());
    assertEquals(List.of(), step(deliver("t1", "signal", signal)));
  }

  @Test
  void aStaleWriterSettlesTheQuestionWithTheOutcomeThatItHolds() {
    Handling slow = deliver("t1", "text", "buy");
    Request call = step(slow).get(0);
    step(loaded(Handling.attend(PLAN, "c")));

    slow.answer(call, new Returned("receipt"));
    slow.advance(0);
    assertNotEquals(head.nextSequence(), slow.commit().expected());
    assertEquals(List.of(), step(loaded(slow)));
    assertEquals("[shop] pay returned receipt", slow.result().get("reply"));
  }

  @Test
  void aRefusalNamesTheFieldAndAppendsNothing() {
    Handling handling = deliver("t1", "metadata", object("ratio", Double.NaN));
    step(handling);

    assertEquals(
        object(
            "class",
            "validation",
            "message",
            "metadata holds NaN or an infinity, which is not JSON"),
        handling.result().get("error"));
    assertEquals(0, head.nextSequence());
  }

  @Test
  void aSnapshotIsNotChangedByLaterEvents() {
    step(deliver("t1", "metadata", object("event_time_ms", 1L)));
    Map<String, Object> snapshot = head.snapshot();
    String before = Json.write(snapshot);

    step(deliver("t2", "metadata", object("event_time_ms", 2L)));
    assertEquals(before, Json.write(snapshot));
    assertEquals(2L, head.state(null).get("watermark_ms"));
  }

  private Handling deliver(String turnId, String field, Object value) {
    return loaded(
        Handling.deliver(
            PLAN,
            object("conversation_id", "c", "turn_id", turnId, field, value),
            InputLimits.DEFAULT));
  }

  private Handling loaded(Handling handling) {
    handling.load(new Loaded(head.snapshot(), turns));
    return handling;
  }

  /** Advance, and store the commit as a store would. */
  private List<Request> step(Handling handling) {
    List<Request> requests = handling.advance(0);
    Commit commit = handling.commit();
    assertEquals(head.nextSequence(), commit.expected());
    for (Segment part : commit.segments()) {
      for (Map<String, Object> event :
          Segment.decode(part.turnId(), part.sequence(), part.timestamp(), part.encode())
              .events()) {
        head.apply(part.turnId(), event);
        turns.computeIfAbsent(part.turnId(), id -> new ArrayList<>()).add(event);
      }
    }
    return requests;
  }

  private List<String> types(String turnId) {
    return turns.get(turnId).stream().map(Log::type).toList();
  }
}
