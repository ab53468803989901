package org.jagentic.knowledge.web;

import crawlercommons.robots.BaseRobotRules;
import crawlercommons.robots.SimpleRobotRulesParser;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.net.URI;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import org.apache.hc.client5.http.impl.classic.CloseableHttpClient;
import org.apache.hc.client5.http.impl.classic.HttpClients;
import org.apache.hc.client5.http.impl.io.PoolingHttpClientConnectionManagerBuilder;
import org.apache.hc.core5.io.CloseMode;

/** Fetches pages within {@link WebOptions}. Thread-safe; every call blocks. */
public final class Fetcher implements AutoCloseable {
  private static final int MAX_REDIRECTS = 10;
  private static final int MAX_ROBOTS_BYTES = 512 << 10;
  private static final int MAX_SITES = 1000;
  private static final long ROBOTS_LIFE_NANOS = TimeUnit.HOURS.toNanos(1);

  private record Robots(BaseRobotRules rules, long readAtNanos) {}

  private record Arrival(URI url, Download download) {}

  private final WebOptions options;
  private final CloseableHttpClient client;
  private final Map<String, Robots> robotsBySite = new LinkedHashMap<>();

  public Fetcher(WebOptions options) {
    this.options = options;
    client =
        HttpClients.custom()
            .setConnectionManager(
                PoolingHttpClientConnectionManagerBuilder.create()
                    .setDnsResolver(new AddressGuard(options.allowHosts()))
                    .build())
            // A kept connection that the server has closed since would look like a dead link.
            .setConnectionReuseStrategy((request, response, context) -> false)
            .setUserAgent(options.userAgent())
            .disableRedirectHandling()
            .disableAutomaticRetries()
            .disableCookieManagement()
            .build();
  }

  public Page fetch(String url) throws Skipped {
    long deadline = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(options.timeoutMs());
    try {
      Arrival arrival = follow(Urls.parse(url), true, deadline);
      Download download = arrival.download();
      if (download.status() / 100 != 2) {
        throw new Skipped("HTTP " + download.status());
      }
      if (!Page.isText(download.type())) {
        throw new Skipped("it is binary (" + download.type() + "), not text");
      }
      if (download.body().length > options.maxPageBytes()) {
        throw new Skipped("it is larger than max_page_bytes (" + options.maxPageBytes() + ")");
      }
      return Page.of(arrival.url(), download.type(), download.charset(), download.body());
    } catch (Skipped e) {
      throw e;
    } catch (InterruptedIOException e) {
      throw new Skipped("timed out after " + options.timeoutMs() + " ms");
    } catch (IOException | RuntimeException e) {
      throw new Skipped("it cannot be read: " + e.getMessage());
    }
  }

  /** The pause between requests that the site's robots.txt asks for, if it has been read. */
  public long crawlDelayMs(String site) {
    Robots robots = cached(site);
    return robots == null ? 0 : Math.max(0, robots.rules().getCrawlDelay());
  }

  @Override
  public void close() {
    client.close(CloseMode.IMMEDIATE);
  }

  /** Each hop towards a page must pass its own site's robots.txt. */
  private Arrival follow(URI first, boolean isPage, long deadline) throws IOException {
    Set<URI> visited = new HashSet<>();
    for (URI url = first; visited.size() <= MAX_REDIRECTS && visited.add(url); ) {
      if (isPage && options.respectRobots() && !rules(url, deadline).isAllowed(url.toString())) {
        throw new Skipped("robots.txt disallows " + url);
      }
      long leftMs = TimeUnit.NANOSECONDS.toMillis(deadline - System.nanoTime());
      Download download =
          Download.get(client, url, isPage ? options.maxPageBytes() : MAX_ROBOTS_BYTES, leftMs);
      if (!download.isRedirect()) {
        return new Arrival(url, download);
      }
      if (isPage && !options.followRedirects()) {
        throw new Skipped(
            "it redirects to " + download.location() + ", and follow_redirects is off");
      }
      url = Urls.resolve(url, download.location());
    }
    throw new Skipped("it redirects in a loop, or more than " + MAX_REDIRECTS + " times");
  }

  /** A missing robots.txt allows everything; while the server fails to give it, nothing is. */
  private BaseRobotRules rules(URI page, long deadline) throws IOException {
    String site = Urls.site(page);
    Robots robots = cached(site);
    if (robots != null) {
      return robots.rules();
    }
    URI url = URI.create(site + "/robots.txt");
    Download file = follow(url, false, deadline).download();
    if (file.status() >= 500 || file.status() == 429) {
      throw new Skipped("its robots.txt answers HTTP " + file.status());
    }
    String name = options.userAgent().split("[/ ]", 2)[0].toLowerCase(Locale.ROOT);
    BaseRobotRules rules =
        new SimpleRobotRulesParser()
            .parseContent(url.toString(), file.body(), file.type(), List.of(name));
    remember(site, new Robots(rules, System.nanoTime()));
    return rules;
  }

  private synchronized Robots cached(String site) {
    Robots robots = robotsBySite.get(site);
    return robots != null && System.nanoTime() - robots.readAtNanos() < ROBOTS_LIFE_NANOS
        ? robots
        : null;
  }

  private synchronized void remember(String site, Robots robots) {
    if (robotsBySite.size() >= MAX_SITES) {
      robotsBySite.remove(robotsBySite.keySet().iterator().next());
    }
    robotsBySite.put(site, robots);
  }
}
