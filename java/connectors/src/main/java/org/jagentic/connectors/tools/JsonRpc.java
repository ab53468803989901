package org.jagentic.connectors.tools;

import static org.jagentic.core.engine.Values.render;

import java.util.Objects;
import java.util.Set;
import org.jagentic.connectors.Loose;
import org.jagentic.core.engine.Block;
import org.jagentic.core.tools.ToolFailure;

/** What a JSON-RPC error means for a tool call. MCP and A2A both use it. */
public final class JsonRpc {
  static final long METHOD_NOT_FOUND = -32601;

  /** The request was invalid, named no method, or had bad parameters. */
  private static final Set<Long> NOT_RUN = Set.of(-32600L, METHOD_NOT_FOUND, -32602L);

  private JsonRpc() {}

  public static ToolFailure failure(String who, long code, Object message) {
    String text = who + " answered with error " + code + ": " + render(message);
    return new ToolFailure(text, !NOT_RUN.contains(code));
  }

  static long errorCode(Block answer) {
    return answer.block("error").whole("code", 0);
  }

  static Block result(Block answer, String who) {
    if (Loose.present(answer.get("error"))) {
      throw failure(who, errorCode(answer), answer.block("error").get("message"));
    }
    return Block.of(Objects.requireNonNull(answer.get("result")));
  }
}
