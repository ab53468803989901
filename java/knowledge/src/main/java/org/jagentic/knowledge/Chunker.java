package org.jagentic.knowledge;

import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;

/**
 * The rule that cuts a document into passages of at most {@code maxChars} code points. One that
 * ends inside a paragraph shares up to {@code overlap} with the next. The twin of {@code
 * chunker.py}.
 */
public record Chunker(int maxChars, int overlap) implements Serializable {
  /** A mark at which a passage may end, and how much of it stays with the passage. */
  private record End(String mark, int kept) {}

  // Best first.
  private static final List<List<End>> PARAGRAPH_ENDS = List.of(ends(0, "\n\n#"), ends(0, "\n\n"));
  private static final List<List<End>> OTHER_ENDS =
      List.of(
          ends(1, ". ", "? ", "! ", ".\n", "?\n", "!\n", "。"), ends(0, "\n"), ends(0, " ", "\t"));

  public Chunker {
    if (overlap < 0 || overlap >= maxChars) {
      throw new IllegalArgumentException("the overlap must be at least 0 and less than maxChars");
    }
  }

  public List<String> split(String document) {
    int[] text = document.replace("\r\n", "\n").replace('\r', '\n').codePoints().toArray();
    int length = trimmed(text, 0, text.length);
    // An early cut would leave a scrap, and one inside the overlap would make no progress.
    int shortest = Math.max(maxChars / 4, overlap + 1);
    List<String> passages = new ArrayList<>();
    int start = skipBlanks(text, 0, length);
    while (length - start > maxChars) {
      int earliest = start + shortest;
      int latest = start + maxChars;
      int paragraphEnd = lastEnd(text, length, PARAGRAPH_ENDS, earliest, latest);
      int end =
          paragraphEnd > 0 ? paragraphEnd : lastEnd(text, length, OTHER_ENDS, earliest, latest);
      end = end > 0 ? end : latest;
      passages.add(new String(text, start, trimmed(text, start, end) - start));
      start =
          skipBlanks(text, paragraphEnd > 0 ? end : wordStart(text, end - overlap, end), length);
    }
    if (start < length) {
      passages.add(new String(text, start, length - start));
    }
    return passages;
  }

  /** The last end of the best rank that has one from {@code earliest} to {@code latest}, or 0. */
  private static int lastEnd(
      int[] text, int length, List<List<End>> ranks, int earliest, int latest) {
    for (List<End> rank : ranks) {
      for (int at = latest; at >= earliest; at--) {
        for (End end : rank) {
          if (startsWith(text, length, at - end.kept(), end.mark())) {
            return at;
          }
        }
      }
    }
    return 0;
  }

  private static boolean startsWith(int[] text, int length, int at, String mark) {
    for (int i = 0; i < mark.length(); i++) {
      if (at + i >= length || text[at + i] != mark.charAt(i)) {
        return false;
      }
    }
    return true;
  }

  /**
   * Where the first whole word from {@code earliest} starts; there itself in text without spaces.
   */
  private static int wordStart(int[] text, int earliest, int end) {
    for (int at = earliest; at <= end + 1; at++) {
      if (isBlank(text[at - 1])) {
        return at;
      }
    }
    return earliest;
  }

  private static int skipBlanks(int[] text, int start, int end) {
    while (start < end && isBlank(text[start])) {
      start++;
    }
    return start;
  }

  private static int trimmed(int[] text, int start, int end) {
    while (end > start && isBlank(text[end - 1])) {
      end--;
    }
    return end;
  }

  private static boolean isBlank(int character) {
    return character == ' ' || (character >= '\t' && character <= '\f');
  }

  private static List<End> ends(int kept, String... marks) {
    return List.of(marks).stream().map(mark -> new End(mark, kept)).toList();
  }
}
