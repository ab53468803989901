package org.jagentic.flink.embedded;

import java.util.ArrayDeque;
import java.util.concurrent.CompletableFuture;
import org.jagentic.flink.operator.Mail;

/**
 * The queue from callers to the job's source. When the job takes checkpoints, mail is kept after it
 * has been read until a checkpoint covers it, so that a failover can read it again.
 */
final class Inbox {
  private static final CompletableFuture<Void> AVAILABLE = CompletableFuture.completedFuture(null);

  /** Positions count up from 1 in the order of reading. */
  private record Read(long position, Mail mail) {}

  private final ArrayDeque<Mail> unread = new ArrayDeque<>();
  private final ArrayDeque<Read> kept = new ArrayDeque<>();
  private boolean keeps;
  private CompletableFuture<Void> arrival;
  private long position;
  private boolean ended;

  /** Prepares for a job that starts from a savepoint, which covers all that was read so far. */
  synchronized void reset(boolean checkpoints) {
    keeps = checkpoints;
    kept.clear();
  }

  void add(Mail mail) {
    CompletableFuture<Void> waiting;
    synchronized (this) {
      unread.add(mail);
      waiting = arrival;
      arrival = null;
    }
    if (waiting != null) {
      waiting.complete(null);
    }
  }

  /** No more mail will come, so the source ends once it has read what is there. */
  synchronized void end() {
    ended = true;
    if (arrival != null) {
      arrival.complete(null);
    }
  }

  synchronized boolean isExhausted() {
    return ended && unread.isEmpty();
  }

  /** The next mail, or null. */
  synchronized Mail poll() {
    Mail mail = unread.poll();
    if (mail != null && keeps) {
      kept.add(new Read(++position, mail));
    }
    return mail;
  }

  synchronized CompletableFuture<Void> available() {
    if (ended || !unread.isEmpty()) {
      return AVAILABLE;
    }
    if (arrival == null) {
      arrival = new CompletableFuture<>();
    }
    return arrival;
  }

  synchronized long position() {
    return position;
  }

  synchronized void dropThrough(long covered) {
    while (!kept.isEmpty() && kept.peek().position() <= covered) {
      kept.poll();
    }
  }

  /** Makes the mail after a restored position unread again. */
  synchronized void rewind(long restored) {
    dropThrough(restored);
    while (!kept.isEmpty()) {
      unread.addFirst(kept.pollLast().mail());
    }
  }
}
