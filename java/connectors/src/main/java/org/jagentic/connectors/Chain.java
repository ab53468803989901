package org.jagentic.connectors;

import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jagentic.core.AgenticException;

/**
 * A call of several steps that can be cancelled as one.
 *
 * <p>Cancelling a composed future leaves the futures before it running, so a call that had timed
 * out would go on to its next request.
 */
public final class Chain {
  private final CompletableFuture<Object> outcome = new CompletableFuture<>();

  private Chain() {}

  /** Runs {@code steps}; their failure is replaced by what {@code translate} makes of it. */
  public static CompletableFuture<Object> run(
      Function<Chain, CompletableFuture<Object>> steps, Function<Throwable, Throwable> translate) {
    Chain chain = new Chain();
    CompletableFuture.completedFuture(chain)
        .thenCompose(steps)
        .whenComplete(
            (value, failure) -> {
              if (failure == null) {
                chain.outcome.complete(value);
              } else {
                chain.outcome.completeExceptionally(
                    translate.apply(AgenticException.unwrap(failure)));
              }
            });
    return chain.outcome;
  }

  /** Starts a step, unless the call has been cancelled, and cancels the step if it is later. */
  public <T> CompletableFuture<T> step(Supplier<CompletableFuture<T>> start) {
    if (outcome.isDone()) {
      return CompletableFuture.failedFuture(new CancellationException());
    }
    CompletableFuture<T> step = start.get();
    outcome.whenComplete((value, failure) -> step.cancel(true));
    return step;
  }
}
