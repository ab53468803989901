package org.jagentic.core.runtime;

import static java.util.concurrent.CompletableFuture.completedFuture;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Supplier;
import org.jagentic.core.AgenticException;

/**
 * Turns that one caller submitted together. Once one raises, or the caller gives up, those that
 * have not begun never do: none may overtake a turn of its conversation that has to be sent again.
 */
public final class Series {
  private final AtomicReference<Throwable> stoppedBy = new AtomicReference<>();

  /** Begins a turn unless the series has stopped, in which case the answer is null. */
  public <T> CompletableFuture<T> begin(Supplier<CompletableFuture<T>> turn) {
    if (stoppedBy.get() != null) {
      return completedFuture(null);
    }
    return turn.get().whenComplete((value, failure) -> stoppedBy.compareAndSet(null, failure));
  }

  public void stop() {
    stoppedBy.compareAndSet(null, AgenticException.state("the caller stopped waiting"));
  }

  /** The answer of a turn that began; for one that did not, it throws the reason. */
  public <T> T require(T answer) {
    if (answer == null) {
      throw new CompletionException(AgenticException.unwrap(stoppedBy.get()));
    }
    return answer;
  }
}
