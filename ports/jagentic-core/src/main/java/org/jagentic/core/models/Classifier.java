package org.jagentic.core.models;

import java.util.concurrent.CompletableFuture;
import org.jagentic.core.engine.Requests.Answer;
import org.jagentic.core.engine.Requests.Classify;

/** Labels a text for a guardrail or the router. */
public interface Classifier {
  /** Starts without blocking. The future completes with a {@code Label} or {@code Unavailable}. */
  CompletableFuture<Answer> classify(Classify request);
}
