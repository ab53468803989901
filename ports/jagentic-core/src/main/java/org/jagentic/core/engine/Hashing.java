package org.jagentic.core.engine;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jagentic.core.engine.Requests.Passage;

/** The {@code hashing} embedder, and exact search over it. Scores are equal on both engines. */
public final class Hashing {
  private static final int FNV_OFFSET = 0x811C9DC5;
  private static final int FNV_PRIME = 0x01000193;

  private Hashing() {}

  /** Token counts by hash, scaled to length 1. A text with no tokens gives zeros. */
  public static double[] embed(String text, int dim) {
    Map<Integer, Integer> counts = counts(text, dim);
    double length = Math.sqrt(squaredLength(counts));
    double[] vector = new double[dim];
    counts.forEach((slot, count) -> vector[slot] = count / length);
    return vector;
  }

  /** Nine places, so that passages that tie are ordered by id rather than by rounding noise. */
  public static double roundScore(double cosine) {
    return Math.floor(cosine * 1e9 + 0.5) / 1e9;
  }

  /** An inverted index of integer counts: only the last division of a cosine rounds. */
  public static final class HashingIndex {
    private record Posting(int passage, long count) {}

    private final Map<String, String> texts;
    private final int dim;
    private final List<String> ids;
    private final long[] squaredLengths;
    private final Map<Integer, List<Posting>> postings = new HashMap<>();

    public HashingIndex(Map<String, String> texts, int dim) {
      this.texts = Map.copyOf(texts);
      this.dim = dim;
      ids = texts.keySet().stream().sorted(Text.ORDER).toList();
      squaredLengths = new long[ids.size()];
      for (int passage = 0; passage < ids.size(); passage++) {
        Map<Integer, Integer> counts = counts(texts.get(ids.get(passage)), dim);
        squaredLengths[passage] = squaredLength(counts);
        for (Map.Entry<Integer, Integer> count : counts.entrySet()) {
          postings
              .computeIfAbsent(count.getKey(), slot -> new ArrayList<>())
              .add(new Posting(passage, count.getValue()));
        }
      }
    }

    public Map<String, String> texts() {
      return texts;
    }

    /** Passages with their cosines, best first, then by id in code point order. */
    public List<Passage> search(String text, int topK) {
      Map<Integer, Integer> query = counts(text, dim);
      long[] dots = new long[ids.size()];
      for (Map.Entry<Integer, Integer> weight : query.entrySet()) {
        for (Posting posting : postings.getOrDefault(weight.getKey(), List.of())) {
          dots[posting.passage()] += weight.getValue() * posting.count();
        }
      }
      double squared = squaredLength(query);
      List<Passage> passages = new ArrayList<>(dots.length);
      for (int i = 0; i < dots.length; i++) {
        double score =
            dots[i] == 0 ? 0 : roundScore(dots[i] / Math.sqrt(squared * squaredLengths[i]));
        passages.add(new Passage(ids.get(i), texts.get(ids.get(i)), score));
      }
      passages.sort((a, b) -> Double.compare(b.score(), a.score()));
      return List.copyOf(passages.subList(0, Math.min(topK, passages.size())));
    }
  }

  /** How many tokens, runs of {@code [a-z0-9]}, fall on each slot by their FNV-1a hash. */
  public static Map<Integer, Integer> counts(String text, int dim) {
    Map<Integer, Integer> counts = new HashMap<>();
    String folded = Text.fold(text);
    for (int at = 0; at < folded.length(); at++) {
      int start = at;
      int hash = FNV_OFFSET;
      while (at < folded.length() && inToken(folded.charAt(at))) {
        hash = (hash ^ folded.charAt(at++)) * FNV_PRIME;
      }
      if (at > start) {
        counts.merge(Integer.remainderUnsigned(hash, dim), 1, Integer::sum);
      }
    }
    return counts;
  }

  private static boolean inToken(char c) {
    return 'a' <= c && c <= 'z' || '0' <= c && c <= '9';
  }

  private static long squaredLength(Map<Integer, Integer> counts) {
    long sum = 0;
    for (long count : counts.values()) {
      sum += count * count;
    }
    return sum;
  }
}
