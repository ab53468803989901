package org.agentic.flink.llm;

import java.util.List;

/** Which model to ask, and how. {@code seed} may be null. */
public record ChatSetup(
    String model,
    double temperature,
    int maxResponseTokens,
    List<String> stopSequences,
    Long seed) {
  public ChatSetup {
    stopSequences = List.copyOf(stopSequences);
  }
}
