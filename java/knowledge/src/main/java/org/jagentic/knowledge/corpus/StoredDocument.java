package org.jagentic.knowledge.corpus;

import java.util.List;
import java.util.Map;
import org.jagentic.core.engine.Block;
import org.jagentic.core.json.Json;
import org.jagentic.knowledge.KnowledgeException;

/**
 * A document as Flink state holds it: JSON, with each vector in base64.
 *
 * @param arrival counts up as documents arrive, so that the oldest can make room
 */
public record StoredDocument(String source, long arrival, List<Chunk> chunks) {
  private static final long FORMAT = 1;

  public static StoredDocument read(Block json) {
    if (json.whole("format", 0) != FORMAT) {
      throw KnowledgeException.lasting(
          "the corpus in this savepoint has format "
              + json.get("format")
              + "; upgrade agentic-flink");
    }
    List<Chunk> chunks = json.blocks("chunks").stream().map(StoredDocument::readChunk).toList();
    return new StoredDocument(json.string("source"), json.whole("arrival", 0), chunks);
  }

  public Map<String, Object> toJson() {
    List<Map<String, Object>> written = chunks.stream().map(StoredDocument::toJson).toList();
    return Json.object("format", FORMAT, "source", source, "arrival", arrival, "chunks", written);
  }

  private static Chunk readChunk(Block json) {
    return new Chunk(
        json.string("id"), json.string("text"), Vectors.fromText(json.string("vector")));
  }

  private static Map<String, Object> toJson(Chunk chunk) {
    return Json.object(
        "id", chunk.id(), "text", chunk.text(), "vector", Vectors.toText(chunk.vector()));
  }
}
