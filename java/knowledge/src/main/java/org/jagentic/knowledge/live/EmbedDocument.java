package org.jagentic.knowledge.live;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.jagentic.core.engine.Block;
import org.jagentic.core.engine.Identity;
import org.jagentic.core.json.Json;
import org.jagentic.knowledge.Chunker;
import org.jagentic.knowledge.corpus.Chunk;
import org.jagentic.knowledge.corpus.StoredDocument;
import org.jagentic.knowledge.embedding.Embedder;

/**
 * Chunks and embeds a page or a document. What is no document goes on as an error, but an embedder
 * that keeps failing fails the job: skipping would lose every document meanwhile.
 */
final class EmbedDocument extends RichMapFunction<String, String> {
  private static final long serialVersionUID = 1;
  private static final int BATCH = 32;

  private final Chunker chunker;
  private final String embeddings;
  private transient Embedder embedder;

  EmbedDocument(Chunker chunker, Block embeddings) {
    this.chunker = chunker;
    this.embeddings = Json.write(embeddings.map());
  }

  /** A document without a name is named by its content. */
  static String source(String element) {
    String named = Elements.first(Elements.fields(element, "text"), "source_id", "id", "url");
    return named == null ? "text-" + Identity.sha256(element).substring(0, 12) : named;
  }

  @Override
  public void open(OpenContext context) {
    embedder = Embedder.open(Block.of(Json.parse(embeddings)));
  }

  @Override
  public String map(String element) throws InterruptedException {
    Block fields = new Block(Elements.fields(element, "text"));
    String source = source(element);
    Map<String, Object> change =
        fields.get("text") instanceof String text
            ? new StoredDocument(source, 0, chunks(source, chunker.split(text))).toJson()
            : Json.object(
                "source", source, "error", fields.string("error", "a document needs \"text\""));
    change.put("ticket", UUID.randomUUID().toString());
    return Json.write(change);
  }

  private List<Chunk> chunks(String source, List<String> texts) throws InterruptedException {
    List<Chunk> chunks = new ArrayList<>();
    while (chunks.size() < texts.size()) {
      List<String> batch =
          texts.subList(chunks.size(), Math.min(chunks.size() + BATCH, texts.size()));
      for (float[] vector : Retries.patiently(() -> embedder.embed(batch))) {
        chunks.add(new Chunk(source + "#" + chunks.size(), texts.get(chunks.size()), vector));
      }
    }
    return chunks;
  }
}
