package org.jagentic.core.bridge;

import java.io.OutputStream;
import java.io.PrintStream;

/** Keeps libraries from writing to the stderr of a program that did not ask for them. */
public final class Quiet {
  private Quiet() {}

  /**
   * Has SLF4J look for its binding without the complaint that it prints on finding none. The jar
   * brings no binding, since that would compete with Flink's. Call it before other threads start.
   */
  public static void bindLogging() {
    PrintStream stderr = System.err;
    System.setErr(new PrintStream(OutputStream.nullOutputStream()));
    try {
      Class.forName("org.slf4j.LoggerFactory").getMethod("getILoggerFactory").invoke(null);
    } catch (ReflectiveOperationException absent) {
      // Then nothing will complain.
    } finally {
      System.setErr(stderr);
    }
  }
}
