package org.jagentic.knowledge.inference;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.jagentic.core.json.Json;

/** What the files of a Hugging Face checkpoint say about how to run it. */
final class ModelFolder {
  static final String CONFIG = "config.json";
  static final String WEIGHTS = "model.safetensors";
  static final List<String> OPTIONAL =
      List.of(
          "tokenizer.json",
          "tokenizer_config.json",
          "vocab.txt",
          "modules.json",
          "sentence_bert_config.json",
          "1_Pooling/config.json");

  private final Path folder;
  final Map<String, Object> config;

  ModelFolder(Path folder) throws IOException {
    this.folder = folder;
    for (String name : List.of(CONFIG, WEIGHTS)) {
      if (!Files.isRegularFile(folder.resolve(name))) {
        throw new IOException(folder + " has no " + name);
      }
    }
    config = settings(CONFIG);
    require("model_type", config.get("model_type"), "bert", "distilbert");
    require("activation", config.getOrDefault("hidden_act", config.get("activation")), "gelu");
    require(
        "position_embedding_type",
        config.getOrDefault("position_embedding_type", "absolute"),
        "absolute");
  }

  Path weights() {
    return folder.resolve(WEIGHTS);
  }

  int maxTokens() throws IOException {
    Object positions = config.getOrDefault("max_position_embeddings", 512L);
    return ((Number)
            settings("sentence_bert_config.json").getOrDefault("max_seq_length", positions))
        .intValue();
  }

  /** The name of each output of a classifier. */
  List<String> labels(int count) {
    Map<String, Object> names = Json.asMap(config.get("id2label"));
    List<String> labels = new ArrayList<>();
    for (int i = 0; i < count; i++) {
      labels.add((String) names.getOrDefault(Integer.toString(i), "LABEL_" + i));
    }
    return labels;
  }

  /** How an embedding model makes one vector of its tokens. */
  String pooling() throws IOException {
    Path modules = folder.resolve("modules.json");
    if (Files.exists(modules) && Files.readString(modules).contains("Dense")) {
      throw new IOException("it has a Dense module after pooling, which is not supported");
    }
    Map<String, Object> pooling = settings("1_Pooling/config.json");
    if (Boolean.TRUE.equals(pooling.get("pooling_mode_cls_token"))) {
      return "cls";
    }
    if (Boolean.FALSE.equals(pooling.get("pooling_mode_mean_tokens"))) {
      throw new IOException("it pools neither by mean nor by first token, the two supported ways");
    }
    return "mean";
  }

  /**
   * The text of {@code tokenizer.json}. Older checkpoints have only a vocabulary to make it from.
   */
  String tokenizer() throws IOException {
    Path whole = folder.resolve("tokenizer.json");
    if (Files.exists(whole)) {
      return Files.readString(whole);
    }
    if (!Files.exists(folder.resolve("vocab.txt"))) {
      throw new IOException(folder + " has neither tokenizer.json nor vocab.txt");
    }
    Map<String, Object> vocabulary = new LinkedHashMap<>();
    long id = 0;
    for (String token : Files.readAllLines(folder.resolve("vocab.txt"))) {
      vocabulary.put(token, id++);
    }
    Object lowercase = settings("tokenizer_config.json").getOrDefault("do_lower_case", true);
    return """
        {"version": "1.0",
         "normalizer": {"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true,
                        "strip_accents": null, "lowercase": %s},
         "pre_tokenizer": {"type": "BertPreTokenizer"},
         "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", %s], "sep": ["[SEP]", %s]},
         "model": {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##",
                   "max_input_chars_per_word": 100, "vocab": %s}}
        """
        .formatted(
            lowercase, vocabulary.get("[CLS]"), vocabulary.get("[SEP]"), Json.write(vocabulary));
  }

  private Map<String, Object> settings(String name) throws IOException {
    Path file = folder.resolve(name);
    return Files.exists(file) ? Json.parseObject(Files.readString(file)) : Map.of();
  }

  private static void require(String what, Object value, String... supported) throws IOException {
    if (value == null || !List.of(supported).contains(value)) {
      throw new IOException(
          "its " + what + " is " + value + "; supported: " + String.join(", ", supported));
    }
  }
}
