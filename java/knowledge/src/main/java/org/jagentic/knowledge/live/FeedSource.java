package org.jagentic.knowledge.live;

import java.io.IOException;
import java.io.Serializable;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.flink.api.connector.source.Boundedness;
import org.apache.flink.api.connector.source.ReaderOutput;
import org.apache.flink.api.connector.source.Source;
import org.apache.flink.api.connector.source.SourceReader;
import org.apache.flink.api.connector.source.SourceReaderContext;
import org.apache.flink.api.connector.source.SourceSplit;
import org.apache.flink.api.connector.source.SplitEnumerator;
import org.apache.flink.api.connector.source.SplitEnumeratorContext;
import org.apache.flink.core.io.InputStatus;
import org.apache.flink.core.io.SimpleVersionedSerializer;
import org.jagentic.flink.embedded.NothingToAssign;

/**
 * Reads a {@link Feed}. It keeps no state: what it has read cannot be read again after a failover.
 */
record FeedSource(Opener opener) implements Source<String, FeedSource.Nothing, FeedSource.Nothing> {
  /** A feed, and how to stop what fills it. */
  record Opened(Feed feed, Runnable close) {}

  interface Opener extends Serializable {
    Opened open() throws IOException;
  }

  record Nothing(String splitId) implements SourceSplit {}

  @Override
  public Boundedness getBoundedness() {
    return Boundedness.CONTINUOUS_UNBOUNDED;
  }

  @Override
  public SourceReader<String, Nothing> createReader(SourceReaderContext context)
      throws IOException {
    return new Reader(opener.open());
  }

  @Override
  public SplitEnumerator<Nothing, Nothing> createEnumerator(
      SplitEnumeratorContext<Nothing> context) {
    return new NothingToAssign<>(new Nothing(""));
  }

  @Override
  public SplitEnumerator<Nothing, Nothing> restoreEnumerator(
      SplitEnumeratorContext<Nothing> context, Nothing state) {
    return createEnumerator(context);
  }

  @Override
  public SimpleVersionedSerializer<Nothing> getSplitSerializer() {
    return new NoBytes(1);
  }

  @Override
  public SimpleVersionedSerializer<Nothing> getEnumeratorCheckpointSerializer() {
    return new NoBytes(1);
  }

  private record Reader(Opened opened) implements SourceReader<String, Nothing> {
    @Override
    public InputStatus pollNext(ReaderOutput<String> output) {
      Feed.Offer offer = opened.feed().poll();
      if (offer == null) {
        return InputStatus.NOTHING_AVAILABLE;
      }
      // No checkpoint can come between these two lines: both run on the task's thread.
      if (offer.taken().complete(null)) {
        output.collect(offer.text());
      }
      return InputStatus.MORE_AVAILABLE;
    }

    @Override
    public CompletableFuture<Void> isAvailable() {
      return opened.feed().available();
    }

    @Override
    public List<Nothing> snapshotState(long checkpoint) {
      return List.of();
    }

    @Override
    public void start() {}

    @Override
    public void addSplits(List<Nothing> splits) {}

    @Override
    public void notifyNoMoreSplits() {}

    @Override
    public void close() {
      opened.close().run();
    }
  }

  private record NoBytes(int getVersion) implements SimpleVersionedSerializer<Nothing> {
    @Override
    public byte[] serialize(Nothing nothing) {
      return new byte[0];
    }

    @Override
    public Nothing deserialize(int version, byte[] bytes) {
      return new Nothing("");
    }
  }
}
