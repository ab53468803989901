package org.jagentic.flink.embedded;

import java.io.IOException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.TimeUnit;
import org.apache.flink.api.common.JobID;
import org.apache.flink.core.execution.SavepointFormatType;
import org.apache.flink.runtime.execution.ExecutionState;
import org.apache.flink.runtime.executiongraph.AccessExecutionGraph;
import org.apache.flink.runtime.executiongraph.AccessExecutionVertex;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.jobgraph.SavepointRestoreSettings;
import org.apache.flink.runtime.jobmaster.JobResult;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.operators.coordination.CoordinationRequest;
import org.apache.flink.runtime.operators.coordination.CoordinationResponse;
import org.apache.flink.util.SerializedValue;
import org.jagentic.core.AgenticException;
import org.jagentic.flink.operator.TurnOperatorFactory;

/** One run of a job graph on the MiniCluster. What Flink throws becomes one of our errors. */
final class LocalJob {
  private static final long POLL_MS = 5;

  private final MiniCluster flink;
  private final JobID id = new JobID();

  /** Completes when the job has ended: with why it failed, or with null if it did not. */
  private final CompletableFuture<AgenticException> end;

  private volatile boolean stopping;
  private volatile boolean told;

  LocalJob(MiniCluster flink, JobGraph graph, String savepoint) {
    this.flink = flink;
    graph.setJobID(id);
    graph.setSavepointRestoreSettings(
        savepoint == null
            ? SavepointRestoreSettings.none()
            : SavepointRestoreSettings.forPath(savepoint));
    end =
        flink
            .submitJob(graph)
            .thenCompose(submitted -> flink.requestJobResult(id))
            .handle((result, lost) -> lost == null ? failure(result) : explain("failed", lost));
  }

  CompletableFuture<AgenticException> end() {
    return end;
  }

  /** Whether it has ended by the time the wait is over. */
  boolean awaitEnd(long waitMs) {
    end.copy().completeOnTimeout(null, waitMs, TimeUnit.MILLISECONDS).join();
    return end.isDone();
  }

  /** What to tell a caller of a job that has ended. */
  AgenticException epitaph() {
    AgenticException failure = end.join();
    told = failure != null;
    return told ? failure : AgenticException.state("the Flink job has finished");
  }

  void throwIfFailed() {
    if (end.getNow(null) != null) {
      throw epitaph();
    }
  }

  boolean hasToldOfFailure() {
    return told;
  }

  /** Returns once every task runs or the job has finished, and throws if it has failed. */
  void awaitRunning() {
    while (!end.isDone() && !isRunning()) {
      awaitEnd(POLL_MS);
    }
    throwIfFailed();
  }

  String savepoint(String folder) {
    awaitRunning();
    return await(
        "could not take a savepoint",
        flink.triggerSavepoint(id, folder, false, SavepointFormatType.CANONICAL));
  }

  /** Stops without draining, which would end the input of a job that is meant to go on. */
  String stop(String folder) {
    awaitRunning();
    stopping = true;
    String path =
        await(
            "could not stop with a savepoint",
            flink.stopWithSavepoint(id, folder, false, SavepointFormatType.CANONICAL));
    end.join();
    return path;
  }

  void cancel() {
    stopping = true;
    if (!end.isDone()) {
      flink.cancelJob(id);
    }
    end.join();
  }

  CompletableFuture<CoordinationResponse> ask(CoordinationRequest request) {
    if (end.isDone() && !stopping) {
      return CompletableFuture.failedFuture(epitaph());
    }
    try {
      return flink.deliverCoordinationRequestToCoordinator(
          id, TurnOperatorFactory.UID, new SerializedValue<>(request));
    } catch (IOException failure) {
      return CompletableFuture.failedFuture(failure);
    }
  }

  static <T> T await(String what, CompletableFuture<T> work) {
    try {
      return work.join();
    } catch (CompletionException failure) {
      throw explain(what, failure.getCause());
    }
  }

  private boolean isRunning() {
    AccessExecutionGraph graph = flink.getExecutionGraph(id).exceptionally(early -> null).join();
    if (graph == null || graph.getAllVertices().isEmpty()) {
      return false;
    }
    for (AccessExecutionVertex task : graph.getAllExecutionVertices()) {
      ExecutionState state = task.getExecutionState();
      if (state != ExecutionState.RUNNING && state != ExecutionState.FINISHED) {
        return false;
      }
    }
    return true;
  }

  private static AgenticException failure(JobResult result) {
    return result
        .getSerializedThrowable()
        .map(thrown -> explain("failed", thrown.deserializeError(LocalJob.class.getClassLoader())))
        .orElse(null);
  }

  /** Flink wraps a fault many times over, and the innermost says what happened. */
  private static AgenticException explain(String what, Throwable failure) {
    Throwable root = failure;
    while (root.getCause() != null && !(root instanceof AgenticException)) {
      root = root.getCause();
    }
    return AgenticException.state("the Flink job " + what + ": " + root, failure);
  }
}
