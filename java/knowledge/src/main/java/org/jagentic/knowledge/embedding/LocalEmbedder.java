package org.jagentic.knowledge.embedding;

import java.util.List;
import org.jagentic.knowledge.inference.LocalModel;

/** A sentence-transformers model in this JVM. */
record LocalEmbedder(LocalModel model, String identity) implements Embedder {
  @Override
  public List<float[]> embed(List<String> texts) {
    return model.embed(texts);
  }
}
