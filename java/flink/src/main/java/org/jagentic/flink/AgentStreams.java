package org.jagentic.flink;

import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;
import org.apache.flink.util.Collector;
import org.jagentic.flink.operator.Mail;
import org.jagentic.flink.operator.Recipe;
import org.jagentic.flink.operator.TurnOperatorFactory;

/** An agent inside someone else's job: turns in and results out, each a JSON string. */
public final class AgentStreams {
  private AgentStreams() {}

  /**
   * Runs a validated workflow on a stream.
   *
   * @param uid what savepoints know this agent's state by
   */
  public static DataStream<String> attach(
      DataStream<String> turns, String document, String options, String uid) {
    return results(TurnOperatorFactory.attach(mail(turns), Recipe.of(document, options), uid));
  }

  /** Keeps the stream's parallelism, because spreading it would lose each conversation's order. */
  public static DataStream<Mail> mail(DataStream<String> turns) {
    return turns
        .map(Mail::fromStream, Mail.TYPE)
        .name("read turns")
        .setParallelism(turns.getParallelism());
  }

  public static SingleOutputStreamOperator<String> results(DataStream<Mail> replies) {
    return replies.flatMap(AgentStreams::keepResult, Types.STRING).name("results");
  }

  private static void keepResult(Mail reply, Collector<String> results) {
    if (reply.kind() == Mail.Kind.RESULT) {
      results.collect(reply.body());
    }
  }
}
