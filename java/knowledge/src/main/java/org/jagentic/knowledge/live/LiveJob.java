package org.jagentic.knowledge.live;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.apache.flink.api.common.JobID;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.execution.SavepointFormatType;
import org.apache.flink.runtime.execution.ExecutionState;
import org.apache.flink.runtime.executiongraph.AccessExecutionGraph;
import org.apache.flink.runtime.executiongraph.AccessExecutionVertex;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.jobmaster.JobResult;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.ExceptionUtils;
import org.jagentic.core.engine.Block;
import org.jagentic.flink.embedded.LocalCluster;
import org.jagentic.knowledge.KnowledgeException;

/** A job on this process's MiniCluster whose streams can be read from the process. */
public final class LiveJob implements AutoCloseable {
  private static final int MAX_UNREAD = 100_000;
  private static final Map<String, BlockingQueue<String>> OUTPUTS = new ConcurrentHashMap<>();

  private final StreamExecutionEnvironment env;
  private final LocalCluster cluster = LocalCluster.acquire();
  private final List<String> outputs = new ArrayList<>();
  private MiniCluster flink;
  private JobID id;
  private CompletableFuture<JobResult> result;

  /** {@code settings} are Flink's configuration keys, with text values. */
  public LiveJob(Block settings) throws IOException {
    Configuration configuration = new Configuration();
    configuration.setString("execution.checkpointing.dir", cluster.scratch().toUri().toString());
    configuration.setString("execution.buffer-timeout.interval", "0 ms");
    settings.map().forEach((key, value) -> configuration.setString(key, (String) value));
    env = new StreamExecutionEnvironment(configuration);
  }

  public StreamExecutionEnvironment env() {
    return env;
  }

  /** A queue of the stream's elements as text. While it is full, the job waits. */
  public BlockingQueue<String> collect(DataStream<?> stream) {
    String name = UUID.randomUUID().toString();
    outputs.add(name);
    OUTPUTS.put(name, new LinkedBlockingQueue<>(MAX_UNREAD));
    Elements.texts(stream).sinkTo(new QueueSink(name)).name("collect").setParallelism(1);
    return OUTPUTS.get(name);
  }

  public void submit() {
    JobGraph graph = env.getStreamGraph().getJobGraph();
    flink = cluster.flink().join();
    id = flink.submitJob(graph).join().getJobID();
    result = flink.requestJobResult(id);
  }

  /** Whether every task has opened, so that webhooks listen and a savepoint can be taken. */
  public boolean isRunning() {
    AccessExecutionGraph graph = flink.getExecutionGraph(id).join();
    boolean any = false;
    for (AccessExecutionVertex task : graph.getAllExecutionVertices()) {
      ExecutionState state = task.getExecutionState();
      if (state != ExecutionState.RUNNING && state != ExecutionState.FINISHED) {
        return false;
      }
      any = true;
    }
    return any;
  }

  public boolean hasEnded() {
    return result.isDone();
  }

  /** Why the job failed, or null if it has not. */
  public String failure() {
    JobResult ended = result.getNow(null);
    if (ended == null || ended.getSerializedThrowable().isEmpty()) {
      return null;
    }
    return explain(
        ended.getSerializedThrowable().get().deserializeError(getClass().getClassLoader()));
  }

  /** Our own message among the causes, or else that of the first cause. */
  public static String explain(Throwable error) {
    Throwable cause =
        ExceptionUtils.findThrowable(
                error, e -> e.getCause() == null || e instanceof KnowledgeException)
            .orElseThrow();
    return cause.getMessage() == null ? cause.toString() : cause.getMessage();
  }

  /** Stops without draining. Completes with the savepoint's path once the ports are free. */
  public CompletableFuture<String> stop(String folder) {
    return flink
        .stopWithSavepoint(
            id, Path.of(folder).toUri().toString(), false, SavepointFormatType.CANONICAL)
        .thenCompose(
            savepoint ->
                result.thenApply(ended -> new org.apache.flink.core.fs.Path(savepoint).getPath()));
  }

  @Override
  public void close() {
    if (result != null && !result.isDone()) {
      flink.cancelJob(id);
      result.exceptionally(error -> null).completeOnTimeout(null, 10, TimeUnit.SECONDS).join();
    }
    outputs.forEach(OUTPUTS::remove);
    cluster.release();
  }

  private record QueueSink(String name) implements Sink<String> {
    @Override
    public SinkWriter<String> createWriter(WriterInitContext context) {
      BlockingQueue<String> queue = OUTPUTS.get(name);
      return new SinkWriter<>() {
        @Override
        public void write(String element, Context unused) throws InterruptedException {
          queue.put(element);
        }

        @Override
        public void flush(boolean endOfInput) {}

        @Override
        public void close() {}
      };
    }
  }
}
