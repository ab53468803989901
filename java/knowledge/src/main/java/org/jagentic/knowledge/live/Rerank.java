package org.jagentic.knowledge.live;

import java.util.Comparator;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.functions.OpenContext;
import org.jagentic.core.engine.Block;
import org.jagentic.core.json.Json;
import org.jagentic.knowledge.inference.LocalModel;

/** Orders {@code citations} by a cross-encoder's score. */
final class Rerank extends Stage {
  private static final long serialVersionUID = 1;

  private transient LocalModel model;

  Rerank(Block model) {
    super(model);
  }

  @Override
  public void open(OpenContext context) {
    model = new LocalModel(settings());
    model.warmUp();
  }

  @Override
  void apply(Map<String, Object> question) {
    List<Map<String, Object>> citations = Json.asList(question.get("citations"));
    List<String> passages =
        citations.stream().map(citation -> (String) citation.get("text")).toList();
    double[] scores = model.relevance((String) question.get("question"), passages);
    for (int i = 0; i < scores.length; i++) {
      citations.get(i).put("score", scores[i]);
    }
    citations.sort(Comparator.comparingDouble(citation -> -(Double) citation.get("score")));
  }
}
