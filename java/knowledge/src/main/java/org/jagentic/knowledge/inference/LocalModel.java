package org.jagentic.knowledge.inference;

import java.io.IOException;
import java.lang.reflect.InvocationTargetException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Semaphore;
import java.util.function.BiFunction;
import java.util.stream.IntStream;
import org.jagentic.core.engine.Block;
import org.jagentic.knowledge.KnowledgeException;

/**
 * A model that runs in this JVM. Its weights load at first use and are shared by all who name it.
 */
public final class LocalModel {
  private record Key(String model, boolean classifies) {}

  private record Loaded(
      ModelFolder folder, BiFunction<List<String>, List<String>, float[][]> run) {}

  private static final Map<Key, Loaded> LOADED = new ConcurrentHashMap<>();

  private final String model;
  private final int batchSize;
  private final Semaphore threads;
  private final List<String> warmUpInputs;

  /**
   * Takes {@code model} (a folder or a Hugging Face id) and optionally {@code inference}, with
   * {@code threads}, {@code max_batch_size} and {@code warmup_inputs}.
   */
  public LocalModel(Block settings) {
    if (!(settings.get("model") instanceof String named)) {
      throw KnowledgeException.lasting("djl needs `model`: a folder or a Hugging Face id");
    }
    Natives.require();
    Block tuning = settings.block("inference");
    int cores = Runtime.getRuntime().availableProcessors();
    model = named;
    batchSize = tuning.count("max_batch_size", 1);
    threads = new Semaphore(tuning.count("threads", cores), true);
    warmUpInputs = tuning.strings("warmup_inputs");
  }

  /** Loads the model as a classifier and runs the warm-up inputs. Returns its labels. */
  public List<String> warmUp() {
    run(true, warmUpInputs, null);
    return List.copyOf(classify("").keySet());
  }

  public List<float[]> embed(List<String> texts) {
    return run(false, texts, null);
  }

  /** The probability of each label. */
  public Map<String, Double> classify(String text) {
    float[] logits = run(true, List.of(text), null).get(0);
    Loaded loaded = load(true);
    boolean independent =
        logits.length == 1
            || "multi_label_classification".equals(loaded.folder().config.get("problem_type"));
    List<String> labels = loaded.folder().labels(logits.length);
    Map<String, Double> scores = new LinkedHashMap<>();
    for (int i = 0; i < logits.length; i++) {
      scores.put(labels.get(i), independent ? 1 / (1 + Math.exp(-logits[i])) : softmax(logits, i));
    }
    return scores;
  }

  /** The most probable label. */
  public static Map.Entry<String, Double> best(Map<String, Double> scores) {
    return Collections.max(scores.entrySet(), Map.Entry.comparingByValue());
  }

  /** A cross-encoder's score for each passage as an answer to the query; higher is better. */
  public double[] relevance(String query, List<String> passages) {
    return run(true, passages.stream().map(passage -> query).toList(), passages).stream()
        .mapToDouble(logits -> logits[logits.length - 1] - (logits.length > 1 ? logits[0] : 0))
        .toArray();
  }

  private static double softmax(float[] logits, int of) {
    return 1
        / IntStream.range(0, logits.length)
            .mapToDouble(i -> Math.exp(logits[i] - logits[of]))
            .sum();
  }

  private List<float[]> run(boolean classifies, List<String> texts, List<String> seconds) {
    Loaded loaded = load(classifies);
    List<float[]> rows = new ArrayList<>();
    for (int from = 0; from < texts.size(); from += batchSize) {
      int to = Math.min(from + batchSize, texts.size());
      threads.acquireUninterruptibly();
      try {
        rows.addAll(
            Arrays.asList(loaded.run().apply(slice(texts, from, to), slice(seconds, from, to))));
      } catch (RuntimeException e) {
        throw KnowledgeException.lasting("model " + model + " failed: " + e.getMessage(), e);
      } finally {
        threads.release();
      }
    }
    return rows;
  }

  /**
   * The tokenizer is native code that takes only valid Unicode, so lone surrogates are replaced.
   */
  private static List<String> slice(List<String> texts, int from, int to) {
    if (texts == null) {
      return null;
    }
    return texts.subList(from, to).stream()
        .map(text -> new String(text.getBytes(StandardCharsets.UTF_8), StandardCharsets.UTF_8))
        .toList();
  }

  private Loaded load(boolean classifies) {
    return LOADED.computeIfAbsent(new Key(model, classifies), LocalModel::read);
  }

  private static Loaded read(Key key) {
    try {
      ModelFolder folder = new ModelFolder(Hub.locate(key.model()));
      String output = key.classifies() ? "logits" : folder.pooling();
      return new Loaded(
          folder,
          Natives.load(
              folder.weights(), folder.tokenizer(), folder.config, output, folder.maxTokens()));
    } catch (IOException
        | ReflectiveOperationException
        | IllegalArgumentException
        | LinkageError e) {
      Throwable cause = e instanceof InvocationTargetException ? e.getCause() : e;
      throw KnowledgeException.lasting(
          "cannot load model " + key.model() + ": " + cause.getMessage(), cause);
    }
  }
}
