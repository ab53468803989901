package org.jagentic.flink.embedded;

import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;
import org.jagentic.flink.operator.Mail;

/** Hands the operator's output to the callers who wait at an {@link Exchange}. */
record ReplySink(String exchangeId) implements Sink<Mail> {
  @Override
  public SinkWriter<Mail> createWriter(WriterInitContext context) {
    Exchange exchange = Exchange.find(exchangeId);
    return new SinkWriter<>() {
      @Override
      public void write(Mail reply, Context unused) {
        exchange.answer(reply);
      }

      @Override
      public void flush(boolean endOfInput) {}

      @Override
      public void close() {}
    };
  }
}
