package org.jagentic.core.stores;

/** A store could not be opened at all, which is what {@code on_unavailable: degrade} covers. */
public final class Unreachable extends RuntimeException {
  private static final long serialVersionUID = 1L;

  /** The message names the store and the cause, and holds no secret. */
  public Unreachable(String message, Throwable cause) {
    super(message, cause);
  }
}
