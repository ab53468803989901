package org.jagentic.knowledge.corpus;

import org.jagentic.core.engine.Hashing;

/** How alike two vectors are; higher is closer. The sums run in order, as in {@code index.py}. */
enum Similarity {
  COSINE,
  DOT,
  /** One for equal vectors, falling towards zero with the square of their distance. */
  L2;

  double score(float[] a, double aSquared, float[] b, double bSquared) {
    double dot = dot(a, b);
    double score =
        switch (this) {
          case COSINE -> dot == 0 ? 0 : dot / Math.sqrt(aSquared * bSquared);
          case DOT -> dot;
          case L2 -> 1 / (1 + Math.max(0, aSquared + bSquared - 2 * dot));
        };
    return Hashing.roundScore(score);
  }

  static double dot(float[] a, float[] b) {
    double sum = 0;
    for (int i = 0; i < a.length; i++) {
      sum += (double) a[i] * b[i];
    }
    return sum;
  }
}
