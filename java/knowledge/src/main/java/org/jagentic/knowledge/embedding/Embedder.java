package org.jagentic.knowledge.embedding;

import java.util.List;
import org.jagentic.core.engine.Block;
import org.jagentic.knowledge.KnowledgeException;
import org.jagentic.knowledge.inference.LocalModel;

/** From texts to vectors. Methods block, and fail with a {@link KnowledgeException}. */
public interface Embedder {
  /** The embedder that an {@code embeddings} block describes. */
  static Embedder open(Block settings) {
    String provider = settings.string("provider", "hashing");
    Embedder model =
        switch (provider) {
          case "hashing" -> new HashingEmbedder(settings.count("dim", 256));
          case "openai", "ollama" -> new ServerEmbedder(provider, settings);
          case "djl" ->
              new LocalEmbedder(new LocalModel(settings), "djl\n" + settings.get("model"));
          default ->
              throw KnowledgeException.lasting("there is no embeddings provider " + provider);
        };
    String name = settings.string("model", "of " + provider);
    return new Checked(model, name, settings.count("dim", 0), settings.flag("normalize"));
  }

  List<float[]> embed(List<String> texts);

  default float[] embed(String text) {
    return embed(List.of(text)).get(0);
  }

  /** What tells this model's cached vectors from another's, or null if none are worth keeping. */
  String identity();
}
