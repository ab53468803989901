package org.jagentic.core.bridge;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/**
 * Messages that wait for Python to fetch them, each {@code [ticket, kind, body]}.
 *
 * <p>Every message belongs to a delivery that the runtime admitted, so that bound is this queue's.
 */
final class Outbox {
  private final BlockingQueue<String> messages = new LinkedBlockingQueue<>();

  void put(long ticket, String kind, String json) {
    messages.add("[" + ticket + ",\"" + kind + "\"," + json + "]");
  }

  /** A JSON array of all that has come, waiting up to {@code waitMs} for the first. */
  String take(long waitMs) throws InterruptedException {
    List<String> taken = new ArrayList<>();
    String first = messages.poll(waitMs, TimeUnit.MILLISECONDS);
    if (first != null) {
      taken.add(first);
      messages.drainTo(taken);
    }
    return "[" + String.join(",", taken) + "]";
  }
}
