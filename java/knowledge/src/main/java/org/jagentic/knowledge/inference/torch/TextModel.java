package org.jagentic.knowledge.inference.torch;

import ai.djl.Device;
import ai.djl.huggingface.tokenizers.Encoding;
import ai.djl.huggingface.tokenizers.HuggingFaceTokenizer;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.util.PairList;
import java.io.BufferedInputStream;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.function.BiFunction;
import java.util.function.Function;

/** Texts in, numbers out. Lives in DJL's class loader, so it may use only DJL and the JDK. */
public final class TextModel implements BiFunction<List<String>, List<String>, float[][]> {
  private final NDManager memory = NDManager.newBaseManager(Device.cpu(), "PyTorch");
  private final HuggingFaceTokenizer tokenizer;
  private final Bert bert;
  private final String output;

  /**
   * {@code output} is {@code logits}, or how tokens become one embedding: {@code mean} or {@code
   * cls}.
   */
  public TextModel(
      Path weights, String tokenizerJson, Map<String, Object> config, String output, int maxTokens)
      throws IOException {
    this.output = output;
    String limit = Integer.toString(maxTokens);
    tokenizer =
        HuggingFaceTokenizer.newInstance(
            new ByteArrayInputStream(tokenizerJson.getBytes(StandardCharsets.UTF_8)),
            Map.of(
                "padding",
                "true",
                "truncation",
                "true",
                "maxLength",
                limit,
                "modelMaxLength",
                limit));
    try (InputStream in = new BufferedInputStream(Files.newInputStream(weights))) {
      bert = new Bert(NDList.decode(memory, in), config);
    }
  }

  @Override
  public float[][] apply(List<String> texts, List<String> seconds) {
    Encoding[] batch =
        seconds == null
            ? tokenizer.batchEncode(texts)
            : tokenizer.batchEncode(new PairList<>(texts, seconds));
    try (NDManager call = memory.newSubManager()) {
      NDArray mask = stack(call, batch, Encoding::getAttentionMask).toType(DataType.FLOAT32, false);
      NDArray ids = stack(call, batch, Encoding::getIds);
      NDArray state = bert.encode(ids, stack(call, batch, Encoding::getTypeIds), mask);
      NDArray rows =
          switch (output) {
            case "logits" -> bert.logits(state.get(":, 0"));
            case "cls" -> state.get(":, 0");
            default -> mean(state, mask.expandDims(2));
          };
      float[][] result = new float[batch.length][];
      Arrays.setAll(result, row -> rows.get(row).toFloatArray());
      return result;
    }
  }

  private static NDArray mean(NDArray state, NDArray mask) {
    int[] tokens = {1};
    return state.mul(mask).sum(tokens).div(mask.sum(tokens));
  }

  private static NDArray stack(NDManager call, Encoding[] batch, Function<Encoding, long[]> field) {
    return call.create(Arrays.stream(batch).map(field).toArray(long[][]::new));
  }
}
