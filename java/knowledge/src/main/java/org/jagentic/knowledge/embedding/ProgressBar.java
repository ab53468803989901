package org.jagentic.knowledge.embedding;

/** Shows on stderr how many passages have been embedded, if a person is at the terminal. */
final class ProgressBar implements AutoCloseable {
  private static final int WIDTH = 30;

  private final int total;
  private final boolean shown;

  ProgressBar(int total) {
    this.total = total;
    shown = total > 0 && System.console() != null;
    show(0);
  }

  void show(int done) {
    if (shown) {
      int filled = (int) ((long) WIDTH * done / total);
      String bar = "#".repeat(filled) + " ".repeat(WIDTH - filled);
      System.err.print(
          "\rEmbedding: " + 100L * done / total + "%|" + bar + "| " + done + "/" + total);
    }
  }

  @Override
  public void close() {
    if (shown) {
      System.err.println();
    }
  }
}
