package org.jagentic.core.models;

import org.jagentic.core.runtime.Provider;

/**
 * Retrieval that the engine cannot do alone: kind {@code retrieval}. The settings are the whole
 * workflow.
 */
public interface RetrieverProvider extends Provider<Retriever> {}
