package org.jagentic.core.models;

import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import org.jagentic.core.engine.Requests.Answer;
import org.jagentic.core.engine.Requests.AskModel;

/** One model of one provider. */
public interface Model {
  /**
   * Starts one try without blocking. The future completes with a {@code Reply} or {@code
   * Unavailable}; the driver cancels it at the timeout.
   *
   * @param onText takes the reply's text as it arrives; null unless the caller streams
   */
  CompletableFuture<Answer> ask(AskModel request, Consumer<String> onText);
}
