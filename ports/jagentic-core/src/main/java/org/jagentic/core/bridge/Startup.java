package org.jagentic.core.bridge;

import java.io.OutputStream;
import java.io.PrintStream;
import java.lang.ref.Reference;
import java.lang.reflect.Field;

/** What a JVM that Python has just started needs, and no flag can give it. */
public final class Startup {
  private Startup() {}

  /**
   * Stops JPype from running a full Python collection after every Java one, which makes a batch
   * take time in the square of its size. Python still collects on its own schedule.
   */
  public static void unlinkCollectors() {
    try {
      Class<?> queue = Class.forName("org.jpype.ref.JPypeReferenceQueue");
      Field sentinel = queue.getDeclaredField("sentinel");
      sentinel.setAccessible(true);
      if (sentinel.get(queue.getMethod("getInstance").invoke(null)) instanceof Reference<?> armed) {
        armed.clear();
      }
    } catch (ReflectiveOperationException otherVersion) {
      // Only speed depends on it.
    }
  }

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
