package org.jagentic.knowledge.live;

import java.util.List;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.jagentic.core.engine.Block;
import org.jagentic.knowledge.Chunker;
import org.jagentic.knowledge.web.WebOptions;

/** The steps that keep a corpus live and answer from it. Each gives a stream of JSON objects. */
public final class Pipelines {
  private Pipelines() {}

  /** From URLs, or objects with {@code url}, to pages and to reports of those skipped. */
  public static DataStream<String> crawl(List<DataStream<?>> frontiers, WebOptions options) {
    DataStream<String> requests =
        frontiers.stream().map(Elements::texts).reduce(Pipelines::union).orElseThrow();
    return Names.give(
        "crawler",
        requests.transform("crawler", Types.STRING, new Crawler(options)).setParallelism(1));
  }

  /** From documents to receipts. Versions of one document take one path, so the last one wins. */
  public static DataStream<String> ingest(
      DataStream<?> documents, Chunker chunker, Block embeddings, LiveCorpus corpus) {
    var embedded =
        Elements.texts(documents)
            .keyBy(EmbedDocument::source, Types.STRING)
            .map(new EmbedDocument(chunker, embeddings));
    return corpus.fill(Names.give("embed for " + corpus.name(), embedded));
  }

  /** From questions to questions with {@code citations}. */
  public static DataStream<String> search(
      DataStream<?> questions, Block embeddings, LiveCorpus corpus, int topK) {
    var embedded =
        Elements.texts(questions).map(EmbedQuestion::read).map(new EmbedQuestion(embeddings));
    return corpus.search(embedded.name("embed questions"), topK);
  }

  public static DataStream<String> rerank(DataStream<String> cited, Block model) {
    return cited.map(new Rerank(model)).name("rerank");
  }

  public static DataStream<String> answer(DataStream<String> cited, Block llm) {
    return cited.map(new Respond(llm)).name("answer");
  }

  @SuppressWarnings("unchecked")
  private static DataStream<String> union(DataStream<String> a, DataStream<String> b) {
    return a.union(b);
  }
}
