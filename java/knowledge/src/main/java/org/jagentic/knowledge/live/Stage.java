package org.jagentic.knowledge.live;

import java.util.Map;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.jagentic.core.engine.Block;
import org.jagentic.core.json.Json;
import org.jagentic.knowledge.KnowledgeException;

/** A step on a question's way to its answer. A failure marks that question and spares the job. */
abstract class Stage extends RichMapFunction<String, String> {
  private static final long serialVersionUID = 1;

  private final String settings;

  Stage(Block settings) {
    this.settings = Json.write(settings.map());
  }

  final Block settings() {
    return Block.of(Json.parse(settings));
  }

  /** Adds this step's fields to the question. */
  abstract void apply(Map<String, Object> question) throws InterruptedException;

  @Override
  public final String map(String element) throws InterruptedException {
    Map<String, Object> question = Json.parseObject(element);
    try {
      if (!question.containsKey("error")) {
        apply(question);
      }
    } catch (KnowledgeException e) {
      question.put("error", e.getMessage());
    }
    return Json.write(question);
  }
}
