package org.jagentic.core.engine;

import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.jagentic.core.engine.Requests.Label;

/**
 * The {@code lexicon} classifier: lists of words by label. An entry of several words matches them
 * in a row.
 */
public final class Lexicon {
  private final Map<String, Set<List<String>>> entries = new LinkedHashMap<>();
  private final Set<Integer> lengths = new HashSet<>();

  public Lexicon(Map<String, Object> listedByLabel) {
    for (String label : listedByLabel.keySet()) {
      Set<List<String>> listed = new HashSet<>();
      for (String entry : new Block(listedByLabel).strings(label)) {
        List<String> words = Text.words(entry);
        if (!words.isEmpty()) {
          listed.add(words);
          lengths.add(words.size());
        }
      }
      entries.put(label, listed);
    }
  }

  /**
   * The label with the most hits (the first declared, in a tie) and its share of all hits, or null.
   */
  public Label classify(String text) {
    List<String> tokens = Text.words(text);
    String top = null;
    long most = 0;
    long total = 0;
    for (Map.Entry<String, Set<List<String>>> label : entries.entrySet()) {
      long hits = hits(tokens, label.getValue());
      total += hits;
      if (hits > most) {
        most = hits;
        top = label.getKey();
      }
    }
    return top == null ? null : new Label(top, (double) most / total);
  }

  private long hits(List<String> tokens, Set<List<String>> listed) {
    long hits = 0;
    for (int length : lengths) {
      for (int at = 0; at + length <= tokens.size(); at++) {
        hits += listed.contains(tokens.subList(at, at + length)) ? 1 : 0;
      }
    }
    return hits;
  }
}
