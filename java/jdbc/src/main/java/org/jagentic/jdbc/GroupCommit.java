package org.jagentic.jdbc;

import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;

/**
 * Whatever arrives while one transaction is being synced shares the next. Nothing waits on a timer.
 */
final class GroupCommit<T, R> {
  interface Batch<T, R> {
    /** One answer for each item, in their order. */
    List<R> write(Session session, List<T> items) throws SQLException;
  }

  private record Waiting<T, R>(T item, CompletableFuture<R> answer) {}

  private final Database database;
  private final Batch<T, R> batch;
  private List<Waiting<T, R>> waiting = new ArrayList<>();

  GroupCommit(Database database, Batch<T, R> batch) {
    this.database = database;
    this.batch = batch;
  }

  synchronized CompletableFuture<R> add(T item) {
    if (waiting.isEmpty()) {
      database.whenWriterIsFree(this::flush);
    }
    CompletableFuture<R> answer = new CompletableFuture<>();
    waiting.add(new Waiting<>(item, answer));
    return answer;
  }

  private synchronized List<Waiting<T, R>> take() {
    List<Waiting<T, R>> taken = waiting;
    waiting = new ArrayList<>();
    return taken;
  }

  private void flush() {
    List<Waiting<T, R>> group = take();
    try {
      List<T> items = group.stream().map(Waiting::item).toList();
      List<R> answers = database.writeNow(session -> batch.write(session, items));
      for (int i = 0; i < group.size(); i++) {
        group.get(i).answer().complete(answers.get(i));
      }
    } catch (RuntimeException | Error failure) {
      group.forEach(each -> each.answer().completeExceptionally(failure));
    }
  }
}
