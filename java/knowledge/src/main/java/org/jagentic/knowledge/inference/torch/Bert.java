package org.jagentic.knowledge.inference.torch;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.SparseFormat;
import ai.djl.nn.Activation;
import ai.djl.nn.core.Embedding;
import ai.djl.nn.core.Linear;
import ai.djl.nn.norm.LayerNorm;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * The forward pass of BERT and DistilBERT over a checkpoint's own weights.
 *
 * <p>DJL loads only traced graphs, and tracing takes Python with PyTorch, while the hub publishes
 * plain weights. Both families are the same few operations, so they are written out here.
 */
final class Bert {
  /** DistilBERT's names for its weights, and old BERT's, each followed by today's BERT's. */
  private static final List<String> RENAMES =
      List.of(
          "^(distil)?bert\\.", "",
          "^transformer\\.", "encoder.",
          "q_lin", "self.query",
          "k_lin", "self.key",
          "v_lin", "self.value",
          "out_lin", "output.dense",
          "sa_layer_norm", "attention.output.LayerNorm",
          "ffn\\.lin1", "intermediate.dense",
          "ffn\\.lin2", "output.dense",
          "output_layer_norm", "output.LayerNorm",
          "gamma$", "weight",
          "beta$", "bias");

  private final Map<String, NDArray> weights = new HashMap<>();
  private final boolean distilled;
  private final int layers;
  private final int heads;
  private final float epsilon;

  Bert(NDList checkpoint, Map<String, Object> config) {
    for (NDArray array : checkpoint) {
      String name = array.getName();
      for (int i = 0; i < RENAMES.size(); i += 2) {
        name = name.replaceFirst(RENAMES.get(i), RENAMES.get(i + 1));
      }
      weights.put(name, array.toType(DataType.FLOAT32, false));
    }
    distilled = "distilbert".equals(config.get("model_type"));
    layers = ((Number) config.get(distilled ? "n_layers" : "num_hidden_layers")).intValue();
    heads = ((Number) config.get(distilled ? "n_heads" : "num_attention_heads")).intValue();
    epsilon = ((Number) config.getOrDefault("layer_norm_eps", 1e-12)).floatValue();
  }

  /** From three arrays of [text, token] to the hidden state, [text, token, feature]. */
  NDArray encode(NDArray ids, NDArray typeIds, NDArray mask) {
    NDManager call = ids.getManager();
    NDArray positions = call.arange(0, (int) ids.size(1), 1, DataType.INT64);
    NDArray state = lookUp("word", ids).add(lookUp("position", positions));
    if (!distilled) {
      state = state.add(lookUp("token_type", typeIds));
    }
    state = normalize("embeddings.LayerNorm", state);
    NDArray padding = mask.sub(1).mul(1e9f).reshape(mask.size(0), 1, 1, mask.size(1));
    for (int layer = 0; layer < layers; layer++) {
      // A result belongs to its input's manager, so each layer's working memory is freed here.
      try (NDManager scratch = call.newSubManager()) {
        state.attach(scratch);
        state = layer("encoder.layer." + layer + ".", state, padding);
        state.attach(call);
      }
    }
    return state;
  }

  /** The classification head, over the first token's hidden state. */
  NDArray logits(NDArray first) {
    NDArray pooled =
        distilled
            ? Activation.relu(linear("pre_classifier", first))
            : linear("pooler.dense", first).tanh();
    return linear("classifier", pooled);
  }

  private NDArray layer(String prefix, NDArray input, NDArray padding) {
    NDArray attended = linear(prefix + "attention.output.dense", attend(prefix, input, padding));
    NDArray state = normalize(prefix + "attention.output.LayerNorm", attended.add(input));
    NDArray widened = Activation.gelu(linear(prefix + "intermediate.dense", state));
    return normalize(
        prefix + "output.LayerNorm", linear(prefix + "output.dense", widened).add(state));
  }

  private NDArray attend(String prefix, NDArray state, NDArray padding) {
    NDArray query = byHead(linear(prefix + "attention.self.query", state));
    NDArray key = byHead(linear(prefix + "attention.self.key", state));
    NDArray value = byHead(linear(prefix + "attention.self.value", state));
    NDArray scores = query.matMul(key.swapAxes(2, 3)).div((float) Math.sqrt(query.size(3)));
    return scores.add(padding).softmax(3).matMul(value).swapAxes(1, 2).reshape(state.getShape());
  }

  private NDArray byHead(NDArray state) {
    return state.reshape(state.size(0), state.size(1), heads, -1).swapAxes(1, 2);
  }

  private NDArray lookUp(String table, NDArray ids) {
    NDArray rows = weight("embeddings." + table + "_embeddings.weight");
    return Embedding.embedding(ids, rows, SparseFormat.DENSE).head();
  }

  private NDArray linear(String name, NDArray input) {
    return Linear.linear(input, weight(name + ".weight"), weight(name + ".bias")).head();
  }

  private NDArray normalize(String name, NDArray input) {
    NDArray scale = weight(name + ".weight");
    return LayerNorm.layerNorm(input, scale.getShape(), scale, weight(name + ".bias"), epsilon)
        .head();
  }

  private NDArray weight(String name) {
    NDArray weight = weights.get(name);
    if (weight == null) {
      throw new IllegalArgumentException("the checkpoint has no " + name);
    }
    return weight;
  }
}
