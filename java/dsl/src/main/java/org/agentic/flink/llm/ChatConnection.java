package org.agentic.flink.llm;

/**
 * Where a model is served. {@code keyReference} names the key, as {@code env:NAME} or {@code
 * file:/path}.
 */
public record ChatConnection(String provider, String baseUrl, String keyReference) {}
