package org.jagentic.knowledge.corpus;

import io.github.jbellis.jvector.graph.GraphIndexBuilder;
import io.github.jbellis.jvector.graph.GraphSearcher;
import io.github.jbellis.jvector.graph.ListRandomAccessVectorValues;
import io.github.jbellis.jvector.graph.SearchResult.NodeScore;
import io.github.jbellis.jvector.util.Bits;
import io.github.jbellis.jvector.vector.VectorSimilarityFunction;
import io.github.jbellis.jvector.vector.VectorizationProvider;
import io.github.jbellis.jvector.vector.types.VectorFloat;
import io.github.jbellis.jvector.vector.types.VectorTypeSupport;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.logging.Level;
import java.util.logging.Logger;
import org.jagentic.core.engine.Block;

/** A layered neighbour graph by JVector, from which items can also be removed. */
final class Graph<T> {
  // Kept in a field because the logging system holds loggers only weakly.
  private static final Logger ADVICE =
      Logger.getLogger(VectorizationProvider.class.getPackageName().replaceFirst("\\.vector$", ""));
  private static final VectorTypeSupport VECTORS = vectorsQuietly();
  private static final float OVERFLOW = 1.2f;

  private final Similarity similarity;
  private final VectorSimilarityFunction function;
  private final int efSearch;
  private final List<T> items = new ArrayList<>();
  private final List<VectorFloat<?>> vectors = new ArrayList<>();
  private final Map<T, Integer> nodes = new IdentityHashMap<>();
  private final ListRandomAccessVectorValues values;
  private final GraphIndexBuilder builder;
  private final double scale;

  @SuppressWarnings("deprecation") // Its successor takes the choice of layers from JMX.
  Graph(Block settings, Similarity similarity, int dimension, double longest) {
    // JVector needs dot products from -1 to 1. The margin is for longer vectors that come later.
    scale = similarity == Similarity.DOT && longest > 0 ? 0.5 / longest : 1;
    this.similarity = similarity;
    function =
        similarity == Similarity.L2
            ? VectorSimilarityFunction.EUCLIDEAN
            : VectorSimilarityFunction.DOT_PRODUCT;
    efSearch = settings.count("ef_search", 64);
    values = new ListRandomAccessVectorValues(vectors, dimension);
    // HNSW's m gives a node twice that many neighbours on the lowest layer.
    int degree = 2 * settings.count("m", 16);
    int breadth = settings.count("ef_construction", 100);
    float alpha = (float) settings.decimal("alpha", 1.2);
    builder = new GraphIndexBuilder(values, function, degree, breadth, OVERFLOW, alpha, true);
  }

  void add(T item, float[] vector) {
    int node = items.size();
    items.add(item);
    vectors.add(prepared(vector));
    nodes.put(item, node);
    builder.addGraphNode(node, vectors.get(node));
  }

  /** The node stays as a stepping stone: unlinking many nodes costs a graph its recall. */
  void remove(T item) {
    items.set(nodes.remove(item), null);
  }

  boolean isMostlyRemoved() {
    return items.size() > 2 * nodes.size();
  }

  /** At least {@code count} items near the query, if there are that many. */
  List<T> nearest(float[] query, int count) {
    int breadth = Math.max(count, efSearch);
    Bits present = node -> items.get(node) != null;
    NodeScore[] found =
        GraphSearcher.search(
                prepared(query), breadth, values, function, builder.getGraph(), present)
            .getNodes();
    return Arrays.stream(found).map(scored -> items.get(scored.node)).toList();
  }

  /** At length 1, the cheaper dot product is the cosine. */
  private VectorFloat<?> prepared(float[] vector) {
    return VECTORS.createFloatVector(
        similarity == Similarity.COSINE
            ? Vectors.normalized(vector)
            : Vectors.scaled(vector, scale));
  }

  /** JVector would otherwise print advice on JDKs and thread pools. */
  private static VectorTypeSupport vectorsQuietly() {
    ADVICE.setLevel(Level.SEVERE);
    return VectorizationProvider.getInstance().getVectorTypeSupport();
  }
}
