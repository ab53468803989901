package org.jagentic.knowledge.web;

import java.io.Serializable;
import java.util.List;
import org.jagentic.core.engine.Block;

/**
 * The limits of fetching and crawling.
 *
 * @param timeoutMs for one page, with its redirects
 * @param maxPages for one crawl: a request and the links that lead on from it
 * @param allowHosts the {@code host:port} pairs that may be private or loopback addresses
 */
public record WebOptions(
    String userAgent,
    int timeoutMs,
    int maxPageBytes,
    int maxDepth,
    int maxPages,
    boolean respectRobots,
    boolean followRedirects,
    boolean sameSite,
    List<String> allowHosts)
    implements Serializable {

  /** Reads the {@code web} block of a tool. */
  public static WebOptions of(Block web) {
    return new WebOptions(
        web.string("user_agent", "agentic-flink"),
        web.count("fetch_timeout_ms", 15_000),
        web.count("max_page_bytes", 10 << 20),
        web.count("max_depth", 4),
        web.count("max_pages", 1000),
        !Boolean.FALSE.equals(web.get("respect_robots")),
        !Boolean.FALSE.equals(web.get("follow_redirects")),
        web.flag("same_site"),
        List.copyOf(web.strings("allow_hosts")));
  }
}
