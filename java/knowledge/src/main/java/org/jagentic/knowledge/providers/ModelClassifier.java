package org.jagentic.knowledge.providers;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jagentic.core.engine.Block;
import org.jagentic.core.engine.Requests.Label;
import org.jagentic.knowledge.KnowledgeException;
import org.jagentic.knowledge.inference.LocalModel;

/**
 * A model's most probable label. It loads at once, so a label that it lacks is refused at deploy.
 */
public final class ModelClassifier {
  private final LocalModel model;

  /** From the model's spelling of a label to the workflow's, which may differ in case. */
  private final Map<String, String> spellings = new HashMap<>();

  public ModelClassifier(Block settings) {
    model = new LocalModel(settings);
    List<String> labels = model.warmUp();
    for (String blocked : settings.strings("blocked")) {
      List<String> same = labels.stream().filter(blocked::equalsIgnoreCase).toList();
      if (same.isEmpty()) {
        throw KnowledgeException.lasting(
            "model %s has no label %s; its labels are %s"
                .formatted(settings.get("model"), blocked, String.join(", ", labels)));
      }
      same.forEach(label -> spellings.put(label, blocked));
    }
  }

  public Label label(String text) {
    Map.Entry<String, Double> best = LocalModel.best(model.classify(text));
    return new Label(spellings.getOrDefault(best.getKey(), best.getKey()), best.getValue());
  }
}
