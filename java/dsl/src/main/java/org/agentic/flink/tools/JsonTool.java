package org.agentic.flink.tools;

import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.UnaryOperator;
import org.jagentic.core.json.Json;

/** A tool written in another language, reached with one JSON string each way. */
public final class JsonTool implements ToolExecutor {
  private final String id;
  private final String description;
  private final UnaryOperator<String> call;

  /**
   * {@code call} takes the arguments and answers {@code {"result": ..}} or {@code {"error": ..}}.
   */
  public JsonTool(String id, String description, UnaryOperator<String> call) {
    this.id = id;
    this.description = description;
    this.call = call;
  }

  @Override
  public CompletableFuture<Object> execute(Map<String, Object> arguments) {
    try {
      String request = Json.write(arguments == null ? Map.of() : arguments);
      Map<String, Object> answer = Json.parseObject(call.apply(request));
      return answer.get("error") instanceof String error
          ? CompletableFuture.failedFuture(new RuntimeException(error))
          : CompletableFuture.completedFuture(answer.get("result"));
    } catch (RuntimeException error) {
      return CompletableFuture.failedFuture(error);
    }
  }

  @Override
  public String getToolId() {
    return id;
  }

  @Override
  public String getDescription() {
    return description;
  }
}
