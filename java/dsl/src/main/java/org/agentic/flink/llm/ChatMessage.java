package org.agentic.flink.llm;

/** One message of a chat. The last two parts are null unless the role is {@code tool}. */
public record ChatMessage(String role, String content, String toolCallId, String toolName) {}
