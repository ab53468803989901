package org.agentic.flink.dsl;

import java.util.Collections;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.jagentic.core.json.Json;

/**
 * An agent from the builder: a view of its workflow, which has one path and runs on any runtime.
 */
public final class Agent {
  private final String workflow;
  private final Map<String, Object> document;
  private final Map<String, Object> agent;
  private final Map<String, Object> path;

  public Agent(String workflow) {
    this.workflow = workflow;
    document = Json.parseObject(workflow);
    agent = Json.asMap(document.get("agent"));
    path = Json.asMap(Json.asMap(agent.get("paths")).values().iterator().next());
  }

  /** The {@code agentic/v1} document as JSON, as a runtime's {@code deploy} takes it. */
  public String getWorkflow() {
    return workflow;
  }

  public String getAgentId() {
    return (String) agent.get("id");
  }

  public String getAgentName() {
    return (String) agent.getOrDefault("x-name", getAgentId());
  }

  public String getDescription() {
    return (String) agent.getOrDefault("x-description", "");
  }

  public String getSystemPrompt() {
    return (String) path.get("prompt");
  }

  public int getMaxIterations() {
    return ((Number) path.get("max_iterations")).intValue();
  }

  /** Null where the model's own default applies. */
  public Double getTemperature() {
    Object temperature = Json.asMap(document.get("llm")).get("temperature");
    return temperature instanceof Number number ? number.doubleValue() : null;
  }

  /** The tools known before deploy. An MCP server's are added then. */
  public Set<String> getAllowedTools() {
    List<Map<String, Object>> tools = Json.asList(document.get("tools"));
    Set<String> ids = new LinkedHashSet<>();
    tools.forEach(tool -> ids.add((String) tool.get("id")));
    return Collections.unmodifiableSet(ids);
  }

  @Override
  public String toString() {
    return "Agent[" + getAgentId() + "]";
  }
}
