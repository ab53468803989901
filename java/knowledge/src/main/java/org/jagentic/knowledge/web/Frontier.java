package org.jagentic.knowledge.web;

import java.net.URI;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.jagentic.core.engine.Block;
import org.jagentic.core.json.Json;

/**
 * Which URLs are still to be fetched, in order for each site. It does no I/O and is not
 * thread-safe.
 *
 * <p>A crawl is a request and the links that lead on from it. A link is followed once among all the
 * crawls under way. A crawl that has ended is forgotten, so asking again fetches its pages again.
 */
public final class Frontier {
  private static final long FORMAT = 1;

  /** {@code root} is the URL of the request that started the crawl. */
  public record Visit(String url, String source, int depth, String root) {
    public String site() {
      return Urls.site(URI.create(url));
    }
  }

  private static final class Crawl {
    final List<String> seen = new ArrayList<>();
    int unfinished;
  }

  private final WebOptions options;
  private final Map<String, Deque<Visit>> bySite = new LinkedHashMap<>();
  private final Map<String, Crawl> crawls = new HashMap<>();
  private final Map<String, Crawl> seenBy = new HashMap<>();

  public Frontier(WebOptions options) {
    this.options = options;
  }

  /** A request is always fetched, even if its page has just been, because it may have changed. */
  public void request(String url, String source, int depth) throws Skipped {
    String root = Urls.parse(url).toString();
    add(new Visit(root, source, depth, root));
  }

  /** The next visit of each site. It stays there, and in snapshots, until it is finished. */
  public Iterable<Visit> heads() {
    return () -> bySite.values().stream().map(Deque::peek).iterator();
  }

  /**
   * Ends a visit, and queues the links that it found.
   *
   * @return how many of them {@code max_pages} cut off
   */
  public int finish(Visit visit, List<String> links) {
    Crawl crawl = crawls.get(visit.root());
    int cut = 0;
    for (String link : visit.depth() < options.maxDepth() ? links : List.<String>of()) {
      Visit next = new Visit(link, visit.source(), visit.depth() + 1, visit.root());
      if (seenBy.containsKey(link) || (options.sameSite() && !next.site().equals(visit.site()))) {
        continue;
      }
      if (crawl.seen.size() < options.maxPages()) {
        add(next);
      } else {
        cut++;
      }
    }
    // The site goes to the back, so that a large one does not starve the others.
    Deque<Visit> queue = bySite.remove(visit.site());
    queue.poll();
    if (!queue.isEmpty()) {
      bySite.put(visit.site(), queue);
    }
    if (--crawl.unfinished == 0) {
      crawls.remove(visit.root()).seen.forEach(url -> seenBy.remove(url, crawl));
    }
    return cut;
  }

  public int crawlCount() {
    return crawls.size();
  }

  public String snapshot() {
    Map<String, Object> seen = new LinkedHashMap<>();
    crawls.forEach((root, crawl) -> seen.put(root, crawl.seen));
    List<Map<String, Object>> visits =
        bySite.values().stream()
            .flatMap(Deque::stream)
            .map(
                v ->
                    Json.object(
                        "url",
                        v.url(),
                        "source",
                        v.source(),
                        "depth",
                        (long) v.depth(),
                        "root",
                        v.root()))
            .toList();
    return Json.write(Json.object("format", FORMAT, "seen", seen, "visits", visits));
  }

  public void restore(String snapshot) {
    Block state = Block.of(Json.parse(snapshot));
    if (state.whole("format", 0) != FORMAT) {
      throw new IllegalStateException(
          "the crawler's state has a newer format; upgrade agentic-flink");
    }
    Block seen = state.block("seen");
    seen.map().keySet().forEach(root -> seen.strings(root).forEach(url -> see(root, url)));
    for (Block v : state.blocks("visits")) {
      add(new Visit(v.string("url"), v.string("source"), v.count("depth", 0), v.string("root")));
    }
  }

  private void add(Visit visit) {
    see(visit.root(), visit.url()).unfinished++;
    bySite.computeIfAbsent(visit.site(), site -> new ArrayDeque<>()).add(visit);
  }

  private Crawl see(String root, String url) {
    Crawl crawl = crawls.computeIfAbsent(root, unused -> new Crawl());
    if (seenBy.put(url, crawl) != crawl) {
      crawl.seen.add(url);
    }
    return crawl;
  }
}
