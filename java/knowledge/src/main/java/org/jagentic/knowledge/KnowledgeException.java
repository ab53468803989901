package org.jagentic.knowledge;

/** An embedder, model or corpus could not answer. The message is fit for a turn's result. */
public final class KnowledgeException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  private final boolean passing;

  private KnowledgeException(String message, boolean passing, Throwable cause) {
    super(message, cause);
    this.passing = passing;
  }

  /** A fault that would repeat, such as a wrong key. */
  public static KnowledgeException lasting(String message) {
    return new KnowledgeException(message, false, null);
  }

  public static KnowledgeException lasting(String message, Throwable cause) {
    return new KnowledgeException(message, false, cause);
  }

  /** A fault that may pass, such as a server that is down. */
  public static KnowledgeException passing(String message, Throwable cause) {
    return new KnowledgeException(message, true, cause);
  }

  public boolean mayPass() {
    return passing;
  }
}
