package org.jagentic.knowledge.corpus;

import java.util.Comparator;
import org.jagentic.core.engine.Text;

/** A passage that a search found, and the document that it came from. */
public record Hit(String id, String source, String text, double score) {
  /** Best first, then by id in code point order, as Python compares strings. */
  static final Comparator<Hit> RANK =
      Comparator.comparingDouble((Hit hit) -> -hit.score()).thenComparing(Hit::id, Text.ORDER);
}
