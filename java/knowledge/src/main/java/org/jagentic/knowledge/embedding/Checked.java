package org.jagentic.knowledge.embedding;

import java.util.List;
import org.jagentic.knowledge.KnowledgeException;
import org.jagentic.knowledge.corpus.Vectors;

/**
 * Holds a model to the declared {@code dimension}, if that is not 0, and scales its vectors if
 * asked.
 */
record Checked(Embedder model, String name, int dimension, boolean normalize) implements Embedder {
  @Override
  public List<float[]> embed(List<String> texts) {
    List<float[]> vectors = model.embed(texts);
    if (dimension != 0 && !vectors.isEmpty() && vectors.get(0).length != dimension) {
      throw KnowledgeException.lasting(
          "the embedding model %s gives %d dimensions, but %d are declared; correct that setting"
              .formatted(name, vectors.get(0).length, dimension));
    }
    return normalize ? vectors.stream().map(Vectors::normalized).toList() : vectors;
  }

  @Override
  public String identity() {
    return normalize ? null : model.identity();
  }
}
