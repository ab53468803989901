package org.jagentic.core.engine;

import java.util.List;
import java.util.Map;
import org.jagentic.core.engine.Delivery.InputLimits;
import org.jagentic.core.engine.Log.Commit;
import org.jagentic.core.engine.Log.Loaded;
import org.jagentic.core.engine.Requests.Answer;
import org.jagentic.core.engine.Requests.Request;

/** One delivery, from its arrival to its result. Only the signatures exist so far. */
public final class Handling {
  private Handling() {}

  public static Handling deliver(Plan plan, Object turn, InputLimits limits) {
    throw unwritten();
  }

  public static Handling attend(Plan plan, String conversationId) {
    throw unwritten();
  }

  public String conversationId() {
    throw unwritten();
  }

  public String turnId() {
    throw unwritten();
  }

  public void load(Loaded loaded) {
    throw unwritten();
  }

  public List<Request> advance(long nowMs) {
    throw unwritten();
  }

  public Commit commit() {
    throw unwritten();
  }

  public void answer(Request request, Answer answer) {
    throw unwritten();
  }

  public Map<String, Object> result() {
    throw unwritten();
  }

  public List<Map<String, Object>> others() {
    throw unwritten();
  }

  private static UnsupportedOperationException unwritten() {
    return new UnsupportedOperationException("the Java engine cannot run a turn yet");
  }
}
