package org.jagentic.knowledge.inference;

import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.BiFunction;
import org.jagentic.knowledge.CacheFolder;
import org.jagentic.knowledge.KnowledgeException;

/**
 * The door to DJL and PyTorch, which are fetched on request and so are never on the class path.
 *
 * <p>They get a class loader of their own, with our {@code torch} package in it. That keeps them
 * apart from a user's copies, and lets a JVM that is already running use them once fetched. Only
 * JDK types cross between the loaders.
 */
final class Natives {
  private static final String FOLDER = "djl-0.36.0";

  private static ClassLoader loader;

  private Natives() {}

  /** Fails, naming the command that helps, unless the libraries have been fetched. */
  static Path require() {
    Path folder = CacheFolder.resolve(FOLDER);
    if (!Files.isDirectory(folder)) {
      throw KnowledgeException.lasting(
          "models in the JVM need DJL's native libraries, which are not in "
              + folder
              + "; run `agentic doctor --fetch` to get them");
    }
    return folder;
  }

  /** A function from texts, and second texts or null, to one row of numbers for each. */
  @SuppressWarnings("unchecked")
  static synchronized BiFunction<List<String>, List<String>, float[][]> load(
      Path weights, String tokenizer, Map<String, Object> config, String output, int maxTokens)
      throws IOException, ReflectiveOperationException {
    Thread thread = Thread.currentThread();
    ClassLoader callers = thread.getContextClassLoader();
    thread.setContextClassLoader(loader()); // DJL finds its engine through this one.
    try {
      return (BiFunction<List<String>, List<String>, float[][]>)
          loader
              .loadClass(Natives.class.getPackageName() + ".torch.TextModel")
              .getConstructor(Path.class, String.class, Map.class, String.class, int.class)
              .newInstance(weights, tokenizer, config, output, maxTokens);
    } finally {
      thread.setContextClassLoader(callers);
    }
  }

  private static ClassLoader loader() throws IOException {
    if (loader == null) {
      Path folder = require();
      // Left alone, DJL downloads libraries by itself and reports its use to a cloud service.
      System.setProperty("ai.djl.offline", "true");
      System.setProperty("OPT_OUT_TRACKING", "true");
      Map<Object, Object> defaults = System.getProperties();
      defaults.putIfAbsent("DJL_CACHE_DIR", folder.resolve("unpacked").toString());
      // Calls run side by side, one thread each; threads within a call would fight over the cores.
      defaults.putIfAbsent("ai.djl.pytorch.num_threads", "1");
      defaults.putIfAbsent("ai.djl.pytorch.num_interop_threads", "1");
      List<URL> urls = new ArrayList<>();
      try (DirectoryStream<Path> jars = Files.newDirectoryStream(folder, "*.jar")) {
        for (Path jar : jars) {
          urls.add(jar.toUri().toURL());
        }
      }
      urls.add(Natives.class.getProtectionDomain().getCodeSource().getLocation());
      loader = new URLClassLoader(urls.toArray(URL[]::new), ClassLoader.getPlatformClassLoader());
    }
    return loader;
  }
}
