package org.jagentic.knowledge.live;

import java.util.Map;
import org.apache.flink.api.common.functions.OpenContext;
import org.jagentic.core.engine.Block;
import org.jagentic.core.json.Json;
import org.jagentic.knowledge.corpus.Vectors;
import org.jagentic.knowledge.embedding.Embedder;

/** Adds {@code vector}. */
final class EmbedQuestion extends Stage {
  private static final long serialVersionUID = 1;

  private transient Embedder embedder;

  EmbedQuestion(Block embeddings) {
    super(embeddings);
  }

  /** Of what a caller sent, only the question and its id go on. */
  static String read(String element) {
    Map<String, Object> fields = Elements.fields(element, "question");
    String text = Elements.first(fields, "question", "query", "text");
    Map<String, Object> question =
        fields.containsKey("id") ? Json.object("id", fields.get("id")) : Json.object();
    question.put("question", text == null ? element : text);
    if (text == null || text.isBlank()) {
      question.put("error", "a question is text, or a JSON object with text in \"question\"");
    }
    return Json.write(question);
  }

  @Override
  public void open(OpenContext context) {
    embedder = Embedder.open(settings());
  }

  @Override
  void apply(Map<String, Object> question) {
    question.put("vector", Vectors.toText(embedder.embed((String) question.get("question"))));
  }
}
