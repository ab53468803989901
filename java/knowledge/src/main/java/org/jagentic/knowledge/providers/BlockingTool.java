package org.jagentic.knowledge.providers;

import java.util.List;
import java.util.Map;
import org.jagentic.core.engine.Block;
import org.jagentic.core.engine.Text;
import org.jagentic.core.json.Json;
import org.jagentic.core.tools.ToolFailure;
import org.jagentic.knowledge.KnowledgeException;
import org.jagentic.knowledge.inference.LocalModel;
import org.jagentic.knowledge.web.Fetcher;
import org.jagentic.knowledge.web.Page;
import org.jagentic.knowledge.web.Skipped;
import org.jagentic.knowledge.web.WebOptions;

/** The work of this module's tools. A call gives a JSON object or throws {@link ToolFailure}. */
sealed interface BlockingTool {
  static BlockingTool open(Block settings) {
    if (!settings.string("kind").equals("inference")) {
      Fetcher fetcher = new Fetcher(WebOptions.of(settings.block("web")));
      return new Web(fetcher, settings.string("kind").equals("web_links"));
    }
    LocalModel model = new LocalModel(settings);
    model.warmUp();
    return new Inference(model, "scorer".equals(settings.get("task")));
  }

  Map<String, Object> call(Block arguments);

  default void close() {}

  private static String required(Block arguments, String name) {
    if (arguments.get(name) instanceof String text) {
      return text;
    }
    throw new ToolFailure("the argument " + name + " must be text", false);
  }

  /** A result goes on the log and into a prompt, so a long one is cut, and says so. */
  record Web(Fetcher fetcher, boolean listsLinks) implements BlockingTool {
    private static final int MAX_CHARS = 50_000;
    private static final int MAX_LINKS = 500;

    @Override
    public Map<String, Object> call(Block arguments) {
      String url = required(arguments, "url");
      try {
        return listsLinks ? links(fetcher.fetch(url)) : text(fetcher.fetch(url));
      } catch (Skipped e) {
        throw new ToolFailure(
            "cannot fetch " + Text.start(url, 200) + ": " + e.getMessage(), false);
      }
    }

    @Override
    public void close() {
      fetcher.close();
    }

    private static Map<String, Object> text(Page page) {
      String text = Text.start(page.text(), MAX_CHARS);
      return Json.object(
          "url",
          page.url(),
          "title",
          page.title(),
          "text",
          text,
          "truncated",
          text.length() < page.text().length());
    }

    private static Map<String, Object> links(Page page) {
      List<String> links = page.links().stream().limit(MAX_LINKS).toList();
      return Json.object(
          "url", page.url(), "links", links, "truncated", links.size() < page.links().size());
    }
  }

  record Inference(LocalModel model, boolean scores) implements BlockingTool {
    @Override
    public Map<String, Object> call(Block arguments) {
      String text = required(arguments, "text");
      try {
        if (scores) {
          return Json.object(
              "score", model.relevance(required(arguments, "query"), List.of(text))[0]);
        }
        Map<String, Double> all = model.classify(text);
        Map.Entry<String, Double> best = LocalModel.best(all);
        return Json.object("label", best.getKey(), "score", best.getValue(), "scores", all);
      } catch (KnowledgeException e) {
        throw new ToolFailure(e.getMessage(), false);
      }
    }
  }
}
