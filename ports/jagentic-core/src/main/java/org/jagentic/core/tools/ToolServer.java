package org.jagentic.core.tools;

import java.util.List;
import java.util.Map;

/** A connection to a server that offers several tools. */
public interface ToolServer extends AutoCloseable {
  /** The server's tools as entries for the workflow's {@code tools}. Called at deploy; blocks. */
  List<Map<String, Object>> tools();

  /** The tool for a {@code kind: mcp} entry that names this server. */
  Tool tool(Map<String, Object> entry);

  @Override
  void close();
}
