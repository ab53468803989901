package org.jagentic.knowledge.live;

import java.util.ArrayDeque;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;

/** A bounded queue from any thread to one source reader. */
final class Feed {
  private static final int CAPACITY = 10_000;
  private static final Map<String, Feed> NAMED = new ConcurrentHashMap<>();

  /** {@code taken} completes once the text is in the stream, or is cancelled to withdraw it. */
  record Offer(String text, CompletableFuture<Void> taken) {}

  private final ArrayDeque<Offer> offers = new ArrayDeque<>();
  private CompletableFuture<Void> available = new CompletableFuture<>();

  /** The feed that this JVM keeps under a name, so that it outlives a job's restart. */
  static Feed named(String name) {
    return NAMED.computeIfAbsent(name, unused -> new Feed());
  }

  /** Null if the queue is full. */
  synchronized Offer offer(String text) {
    if (offers.size() >= CAPACITY) {
      return null;
    }
    offers.add(new Offer(text, new CompletableFuture<>()));
    available.complete(null);
    return offers.peekLast();
  }

  /** The next offer, or null. */
  synchronized Offer poll() {
    if (offers.isEmpty() && available.isDone()) {
      available = new CompletableFuture<>();
    }
    return offers.poll();
  }

  synchronized CompletableFuture<Void> available() {
    return available;
  }
}
