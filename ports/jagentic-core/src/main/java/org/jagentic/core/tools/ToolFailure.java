package org.jagentic.core.tools;

/** A failed attempt of a tool. Its message goes on the log, so it must hold no secret. */
public final class ToolFailure extends RuntimeException {
  private static final long serialVersionUID = 1L;

  private final boolean uncertain;

  /**
   * @param uncertain whether the call may have taken effect all the same: a timeout, a lost
   *     connection, a 5xx or an unusable result
   */
  public ToolFailure(String message, boolean uncertain) {
    super(message, null, false, false);
    this.uncertain = uncertain;
  }

  public boolean uncertain() {
    return uncertain;
  }
}
