package org.jagentic.flink.embedded;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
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
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.jagentic.flink.operator.Mail;

/** Reads an {@link Exchange}'s inbox. It runs at parallelism 1, which keeps the callers' order. */
public final class InboxSource implements Source<Mail, InboxSource.Position, InboxSource.Position> {
  private static final long serialVersionUID = 1;

  private final String exchangeId;

  private InboxSource(String exchangeId) {
    this.exchangeId = exchangeId;
  }

  /** An inbox that stays empty. It keeps a job alive, and lets it restore an embedded savepoint. */
  public static DataStream<Mail> idle(StreamExecutionEnvironment env) {
    return read(env, "");
  }

  static DataStream<Mail> read(StreamExecutionEnvironment env, String exchangeId) {
    return env.fromSource(
            new InboxSource(exchangeId), WatermarkStrategy.noWatermarks(), "inbox", Mail.TYPE)
        .uid("agentic-inbox")
        .setParallelism(1);
  }

  /** How far an inbox was read. It means nothing to the inbox of another runtime. */
  public record Position(String exchangeId, long read) implements SourceSplit {
    @Override
    public String splitId() {
      return "inbox";
    }
  }

  @Override
  public Boundedness getBoundedness() {
    return Boundedness.CONTINUOUS_UNBOUNDED;
  }

  @Override
  public SourceReader<Mail, Position> createReader(SourceReaderContext context) {
    return new Reader(exchangeId);
  }

  @Override
  public SplitEnumerator<Position, Position> createEnumerator(
      SplitEnumeratorContext<Position> context) {
    return new NothingToAssign<>(new Position("", 0));
  }

  @Override
  public SplitEnumerator<Position, Position> restoreEnumerator(
      SplitEnumeratorContext<Position> context, Position unused) {
    return new NothingToAssign<>(new Position("", 0));
  }

  @Override
  public SimpleVersionedSerializer<Position> getSplitSerializer() {
    return new PositionFormat();
  }

  @Override
  public SimpleVersionedSerializer<Position> getEnumeratorCheckpointSerializer() {
    return new PositionFormat();
  }

  private static final class Reader implements SourceReader<Mail, Position> {
    private final String exchangeId;
    private final Inbox inbox;
    private final TreeMap<Long, Long> positionAtCheckpoint = new TreeMap<>();
    private long restored;

    Reader(String exchangeId) {
      this.exchangeId = exchangeId;
      this.inbox = exchangeId.isEmpty() ? new Inbox() : Exchange.find(exchangeId).inbox();
    }

    @Override
    public void addSplits(List<Position> positions) {
      for (Position position : positions) {
        restored = position.exchangeId().equals(exchangeId) ? position.read() : 0;
      }
    }

    @Override
    public void start() {
      inbox.rewind(restored);
    }

    @Override
    public InputStatus pollNext(ReaderOutput<Mail> output) {
      Mail mail = inbox.poll();
      if (mail == null) {
        return inbox.isExhausted() ? InputStatus.END_OF_INPUT : InputStatus.NOTHING_AVAILABLE;
      }
      output.collect(mail);
      return InputStatus.MORE_AVAILABLE;
    }

    @Override
    public CompletableFuture<Void> isAvailable() {
      return inbox.available();
    }

    @Override
    public List<Position> snapshotState(long checkpoint) {
      long read = inbox.position();
      positionAtCheckpoint.put(checkpoint, read);
      return List.of(new Position(exchangeId, read));
    }

    @Override
    public void notifyCheckpointComplete(long checkpoint) {
      inbox.dropThrough(positionAtCheckpoint.getOrDefault(checkpoint, 0L));
      positionAtCheckpoint.headMap(checkpoint, true).clear();
    }

    @Override
    public void notifyNoMoreSplits() {}

    @Override
    public void close() {}
  }

  private static final class PositionFormat implements SimpleVersionedSerializer<Position> {
    @Override
    public int getVersion() {
      return 1;
    }

    @Override
    public byte[] serialize(Position position) {
      return (position.read() + " " + position.exchangeId()).getBytes(StandardCharsets.UTF_8);
    }

    @Override
    public Position deserialize(int version, byte[] bytes) throws IOException {
      if (version != getVersion()) {
        throw new IOException("the savepoint's inbox position has the unknown format " + version);
      }
      String[] parts = new String(bytes, StandardCharsets.UTF_8).split(" ", 2);
      return new Position(parts[1], Long.parseLong(parts[0]));
    }
  }
}
