package org.jagentic.flink.embedded;

import java.util.List;
import org.apache.flink.api.connector.source.SourceSplit;
import org.apache.flink.api.connector.source.SplitEnumerator;

/** The enumerator of a source whose reader finds its own input. */
public record NothingToAssign<SplitT extends SourceSplit, StateT>(StateT state)
    implements SplitEnumerator<SplitT, StateT> {
  @Override
  public void start() {}

  @Override
  public void handleSplitRequest(int subtask, String host) {}

  @Override
  public void addSplitsBack(List<SplitT> splits, int subtask) {}

  @Override
  public void addReader(int subtask) {}

  @Override
  public StateT snapshotState(long checkpoint) {
    return state;
  }

  @Override
  public void close() {}
}
