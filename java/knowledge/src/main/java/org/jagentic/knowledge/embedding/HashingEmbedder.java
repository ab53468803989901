package org.jagentic.knowledge.embedding;

import java.util.List;
import org.jagentic.core.engine.Hashing;

/** Counts are not scaled: whole numbers are exact in 32 bits, so scores equal the engine's own. */
record HashingEmbedder(int dimension) implements Embedder {
  @Override
  public List<float[]> embed(List<String> texts) {
    return texts.stream().map(this::embed).toList();
  }

  @Override
  public float[] embed(String text) {
    float[] vector = new float[dimension];
    Hashing.counts(text, dimension).forEach((slot, count) -> vector[slot] = count);
    return vector;
  }

  @Override
  public String identity() {
    return null;
  }
}
