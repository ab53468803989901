package org.jagentic.knowledge.corpus;

/** A passage of a document, with its embedding. */
public record Chunk(String id, String text, float[] vector) {}
