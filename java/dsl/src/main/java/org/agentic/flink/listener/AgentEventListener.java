package org.agentic.flink.listener;

/** What an agent did in a turn, in order. */
public interface AgentEventListener {
  void onAgentStart(String agentId);

  void onChatRequest(String agentId, String model, int messageCount);

  void onChatResponse(String agentId, String model, int responseLength, long tokensUsed);

  void onToolCallStart(String agentId, String toolName, String toolCallId);

  void onToolCallEnd(
      String agentId, String toolName, String toolCallId, boolean success, long durationMs);

  void onGuardrailBlock(String agentId, String model, String label);

  void onInference(String agentId, String model, String task, long durationMs);

  void onError(String agentId, String stage, Object error);
}
