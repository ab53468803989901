package org.jagentic.knowledge.live;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.state.BroadcastState;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.OperatorStateStore;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.runtime.state.StateInitializationContext;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.BoundedMultiInput;
import org.apache.flink.streaming.api.operators.TwoInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.util.OutputTag;
import org.jagentic.core.engine.Block;
import org.jagentic.core.json.Json;
import org.jagentic.knowledge.KnowledgeException;
import org.jagentic.knowledge.corpus.Corpus;
import org.jagentic.knowledge.corpus.Hit;
import org.jagentic.knowledge.corpus.StoredDocument;
import org.jagentic.knowledge.corpus.Vectors;

/**
 * Holds a corpus. Documents come in on the first input and questions on the second; each leaves, as
 * a receipt or with its citations, by the side output that its {@code route} names.
 *
 * <p>The documents are the state, and the index is rebuilt from them. Broadcast state gives every
 * subtask all of them at any parallelism. A corpus in Postgres keeps none.
 */
final class CorpusOperator extends AbstractStreamOperator<String>
    implements TwoInputStreamOperator<String, String, String>, BoundedMultiInput {
  private static final long serialVersionUID = 1;

  private final String store;
  private final int dimension;

  /** Set while the job is built: if the documents will end, questions wait for that. */
  boolean awaitsDocuments = true;

  private transient Corpus corpus;
  private transient boolean inState;
  private transient BroadcastState<String, String> documents;
  private transient ListState<String> waiting;
  private transient Map<String, Integer> sizesOldestFirst;
  private transient int maxChunks;
  private transient long chunks;
  private transient long arrivals;

  CorpusOperator(Block store, int dimension) {
    this.store = Json.write(store.map());
    this.dimension = dimension;
  }

  static OutputTag<String> route(String name) {
    return new OutputTag<>(name, Types.STRING);
  }

  @Override
  public void initializeState(StateInitializationContext context) throws Exception {
    OperatorStateStore state = context.getOperatorStateStore();
    documents =
        state.getBroadcastState(new MapStateDescriptor<>("documents", Types.STRING, Types.STRING));
    waiting = state.getListState(new ListStateDescriptor<>("questions", Types.STRING));
  }

  @Override
  public void open() throws Exception {
    Block settings = Block.of(Json.parse(store));
    corpus = Retries.patiently(() -> Corpus.open(settings, dimension));
    inState = !"pgvector".equals(settings.get("kind"));
    maxChunks = settings.count("max_items", Integer.MAX_VALUE);
    sizesOldestFirst = new LinkedHashMap<>();
    List<StoredDocument> restored = new ArrayList<>();
    documents
        .immutableEntries()
        .forEach(
            entry -> restored.add(StoredDocument.read(Block.of(Json.parse(entry.getValue())))));
    restored.sort(Comparator.comparingLong(StoredDocument::arrival));
    for (StoredDocument document : restored) {
      put(document);
    }
    if (!awaitsDocuments) {
      endInput(1);
    }
  }

  @Override
  public void processElement1(StreamRecord<String> element) throws Exception {
    Block change = Block.of(Json.parse(element.getValue()));
    Map<String, Object> receipt =
        Json.object("ticket", change.get("ticket"), "source_id", change.get("source"));
    int size = change.blocks("chunks").size();
    if (change.has("error")) {
      receipt.put("error", change.get("error"));
    } else if (size > maxChunks) {
      receipt.put("error", "its " + size + " chunks are more than max_items (" + maxChunks + ")");
    } else {
      put(StoredDocument.read(change));
      receipt.put("chunks", (long) size);
      makeRoom(receipt);
    }
    receipt.put("copies", (long) getRuntimeContext().getTaskInfo().getNumberOfParallelSubtasks());
    output.collect(route(change.string("route")), new StreamRecord<>(Json.write(receipt)));
  }

  @Override
  public void processElement2(StreamRecord<String> element) throws Exception {
    if (awaitsDocuments) {
      waiting.add(element.getValue());
    } else {
      search(element.getValue());
    }
  }

  @Override
  public void endInput(int input) throws Exception {
    if (input == 1) {
      awaitsDocuments = false;
      waiting.get().forEach(this::search);
      waiting.clear();
    }
  }

  @Override
  public void close() throws Exception {
    if (corpus != null) {
      corpus.close();
    }
    super.close();
  }

  private void put(StoredDocument document) throws Exception {
    String source = document.source();
    Retries.patiently(
        () -> {
          corpus.replace(source, document.chunks());
          return null;
        });
    documents.remove(source);
    chunks -= sizesOldestFirst.getOrDefault(source, 0);
    sizesOldestFirst.remove(source);
    if (inState && !document.chunks().isEmpty()) {
      documents.put(
          source, Json.write(new StoredDocument(source, arrivals++, document.chunks()).toJson()));
      sizesOldestFirst.put(source, document.chunks().size());
      chunks += document.chunks().size();
    }
  }

  private void makeRoom(Map<String, Object> receipt) throws Exception {
    List<String> evicted = new ArrayList<>();
    while (chunks > maxChunks) {
      String oldest = sizesOldestFirst.keySet().iterator().next();
      put(new StoredDocument(oldest, 0, List.of()));
      evicted.add(oldest);
      receipt.put("evicted", evicted);
    }
  }

  private void search(String element) {
    Map<String, Object> question = Json.parseObject(element);
    String route = (String) question.remove("route");
    int topK = ((Long) question.remove("top_k")).intValue();
    try {
      if (question.remove("vector") instanceof String vector) {
        List<Hit> hits = corpus.search(Vectors.fromText(vector), topK);
        question.put("citations", hits.stream().map(CorpusOperator::citation).toList());
      }
    } catch (KnowledgeException e) {
      question.put("error", e.getMessage());
    }
    output.collect(route(route), new StreamRecord<>(Json.write(question)));
  }

  private static Map<String, Object> citation(Hit hit) {
    return Json.object(
        "id", hit.id(), "source_id", hit.source(), "text", hit.text(), "score", hit.score());
  }
}
