package org.jagentic.core.stores;

/** Another writer appended first. Nothing was written: read again and decide again. */
public final class Stale extends RuntimeException {
  private static final long serialVersionUID = 1L;

  public Stale() {
    super("another writer appended to the conversation first", null, false, false);
  }
}
