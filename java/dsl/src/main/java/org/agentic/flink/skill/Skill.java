package org.agentic.flink.skill;

import java.util.List;

/** A part of a prompt, with the tools and the facts about the user that it needs. */
public record Skill(
    String name,
    String description,
    List<String> tools,
    String systemPromptFragment,
    List<String> requiredFacts) {
  public Skill {
    tools = List.copyOf(tools);
    requiredFacts = List.copyOf(requiredFacts);
  }
}
