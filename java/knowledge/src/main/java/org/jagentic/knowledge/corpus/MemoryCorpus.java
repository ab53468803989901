package org.jagentic.knowledge.corpus;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.PriorityQueue;
import org.jagentic.core.engine.Block;
import org.jagentic.knowledge.KnowledgeException;

/**
 * A corpus on the heap. Searches may run side by side, but not beside {@link #replace}.
 *
 * <p>A graph only draws up a shortlist. Scores and order come from one exact calculation, which
 * {@code index.py} shares, so they do not depend on the method or the engine.
 */
final class MemoryCorpus implements Corpus {
  /** Up to this many chunks a scan is quick enough, and unlike a graph it misses nothing. */
  private static final int SCAN_LIMIT = 1000;

  private record Entry(String source, Chunk chunk, double squaredLength) {}

  private final Block settings;
  private final Similarity similarity;
  private final int dimension;
  private final Map<String, List<Entry>> documents = new HashMap<>();
  private Graph<Entry> graph;
  private int size;

  MemoryCorpus(Block settings, int dimension) {
    this.settings = settings;
    this.dimension = dimension;
    String named = settings.string("similarity", "cosine");
    similarity = Similarity.valueOf(named.toUpperCase(Locale.ROOT));
  }

  @Override
  public void replace(String source, List<Chunk> chunks) {
    List<Entry> entries =
        chunks.stream().map(chunk -> new Entry(source, chunk, squared(chunk.vector()))).toList();
    List<Entry> old = documents.getOrDefault(source, List.of());
    documents.compute(source, (key, unused) -> entries.isEmpty() ? null : entries);
    size += entries.size() - old.size();
    if (graph != null) {
      old.forEach(graph::remove);
      graph = graph.isMostlyRemoved() ? null : graph;
    }
    if (graph != null) {
      entries.forEach(this::link);
    } else if (size > SCAN_LIMIT && "hnsw".equals(settings.get("kind"))) {
      buildGraph();
    }
  }

  @Override
  public List<Hit> search(float[] query, int topK) {
    if (size == 0) {
      return List.of();
    }
    double squared = squared(query);
    // A query of zeros ties with every chunk.
    Iterable<List<Entry>> candidates =
        graph == null || squared == 0 ? documents.values() : List.of(graph.nearest(query, topK));
    PriorityQueue<Hit> best = new PriorityQueue<>(Hit.RANK.reversed());
    for (List<Entry> entries : candidates) {
      for (Entry entry : entries) {
        Chunk chunk = entry.chunk();
        double score = similarity.score(query, squared, chunk.vector(), entry.squaredLength());
        if (best.size() < topK || score >= best.peek().score()) {
          best.add(new Hit(chunk.id(), entry.source(), chunk.text(), score));
        }
        if (best.size() > topK) {
          best.poll();
        }
      }
    }
    List<Hit> hits = new ArrayList<>(best);
    hits.sort(Hit.RANK);
    return hits;
  }

  private void buildGraph() {
    List<Entry> all = documents.values().stream().flatMap(List::stream).toList();
    double longest = Math.sqrt(all.stream().mapToDouble(Entry::squaredLength).max().orElseThrow());
    graph = new Graph<>(settings, similarity, dimension, longest);
    all.forEach(this::link);
  }

  private void link(Entry entry) {
    graph.add(entry, entry.chunk().vector());
  }

  private double squared(float[] vector) {
    if (vector.length != dimension) {
      throw KnowledgeException.lasting(
          ("the embedding model gave %d dimensions and now gives %d; "
                  + "if the server's model was replaced, give the new one another name")
              .formatted(dimension, vector.length));
    }
    return Similarity.dot(vector, vector);
  }
}
