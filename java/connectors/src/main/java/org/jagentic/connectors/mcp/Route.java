package org.jagentic.connectors.mcp;

import io.modelcontextprotocol.spec.McpClientTransport;
import java.util.List;
import org.jagentic.core.tools.ToolFailure;

/** A way to an MCP server. */
sealed interface Route permits HttpRoute, StdioRoute {
  /** A transport for one session. {@code onExit} runs if the server is seen to have gone. */
  McpClientTransport open(Runnable onExit);

  /** What the server was given that its messages must not repeat. */
  List<String> secrets();

  /** What a failure of the transport means for the call. */
  default ToolFailure failure(Throwable failure) {
    return new ToolFailure("the connection to the server was lost", true);
  }

  static ToolFailure notMcp() {
    return new ToolFailure("the server's answer is not in the MCP format", true);
  }
}
