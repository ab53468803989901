package org.jagentic.knowledge.corpus;

import java.util.List;
import org.jagentic.core.engine.Block;

/** Documents as embedded chunks. Methods block, and fail with a {@code KnowledgeException}. */
public interface Corpus extends AutoCloseable {
  /**
   * The corpus that a {@code vector_store} block describes.
   *
   * @param dimension the length of its vectors, or 0 to take that of a corpus that exists already
   */
  static Corpus open(Block store, int dimension) {
    return "pgvector".equals(store.get("kind"))
        ? new PgCorpus(store, dimension)
        : new MemoryCorpus(store, dimension);
  }

  /** Makes these the chunks of {@code source}, all at once. No chunks remove the document. */
  void replace(String source, List<Chunk> chunks);

  /** Best first, then by id. */
  List<Hit> search(float[] query, int topK);

  @Override
  default void close() {}
}
