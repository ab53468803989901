package org.jagentic.core;

import java.util.List;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ExecutionException;

/**
 * Every error that a runtime raises. What goes wrong inside a turn is in its result instead.
 *
 * <p>Each kind is one class of {@code agentic.errors} on the Python side.
 */
public final class AgenticException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  /** What is wrong: the workflow, the runtime's abilities, the store, the moment, or the wait. */
  public enum Kind {
    VALIDATION,
    CAPABILITY,
    STORE,
    STATE,
    TIMEOUT
  }

  private final Kind kind;
  private final String[] problems;

  private AgenticException(Kind kind, List<String> problems, Throwable cause) {
    super(String.join("\n", problems), cause);
    this.kind = kind;
    this.problems = problems.toArray(String[]::new);
  }

  /** A workflow or an option is wrong. */
  public static AgenticException validation(String problem) {
    return new AgenticException(Kind.VALIDATION, List.of(problem), null);
  }

  /** The runtime cannot meet these requirements of the workflow. */
  public static AgenticException capability(List<String> requirements) {
    return new AgenticException(Kind.CAPABILITY, requirements, null);
  }

  /** The store is unreachable, full, damaged or of a newer format. */
  public static AgenticException store(String problem, Throwable cause) {
    return new AgenticException(Kind.STORE, List.of(problem), cause);
  }

  /** The runtime is not deployed, is closed, or has failed. */
  public static AgenticException state(String problem) {
    return state(problem, null);
  }

  /** The runtime has failed because of {@code cause}. */
  public static AgenticException state(String problem, Throwable cause) {
    return new AgenticException(Kind.STATE, List.of(problem), cause);
  }

  /** A result did not arrive in time. */
  public static AgenticException timeout(String problem) {
    return new AgenticException(Kind.TIMEOUT, List.of(problem), null);
  }

  /** The failure itself, without the wrappers that futures put around it. */
  public static Throwable unwrap(Throwable failure) {
    while ((failure instanceof CompletionException || failure instanceof ExecutionException)
        && failure.getCause() != null) {
      failure = failure.getCause();
    }
    return failure;
  }

  public Kind kind() {
    return kind;
  }

  /** One line for each fault. */
  public List<String> problems() {
    return List.of(problems);
  }
}
