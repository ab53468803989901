package org.jagentic.flink.operator;

import org.jagentic.core.runtime.Listener;

/** What the operator can know of callers in its own process, by the tickets on their mail. */
public interface Callers {
  /** On a cluster nobody is that near. */
  Callers NONE = new Callers() {};

  default Listener listener(long ticket) {
    return Listener.NONE;
  }

  default boolean answered(long ticket) {
    return false;
  }
}
