package org.jagentic.knowledge.web;

import java.net.URI;
import java.net.URISyntaxException;
import java.nio.charset.StandardCharsets;
import java.util.Locale;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.hc.core5.net.PercentCodec;
import org.jsoup.nodes.Document;

/** One spelling for each URL, so that a page is crawled once and replaces its earlier self. */
public final class Urls {
  private static final Pattern PARTS = Pattern.compile("(?is)(https?://[^/?#]+)([^#]*).*");

  /** What browsers escape and {@link URI} would refuse. */
  private static final Pattern UNSAFE =
      Pattern.compile("[^\\w.~!$&'()*+,;=:@/?%-]+|%(?!\\p{XDigit}{2})");

  private Urls() {}

  /** An HTTP or HTTPS URL without its fragment, user or default port. */
  public static URI parse(String url) throws Skipped {
    Matcher parts = PARTS.matcher(url.strip());
    try {
      if (parts.matches()) {
        String rest = UNSAFE.matcher(parts.group(2)).replaceAll(run -> escaped(run.group()));
        URI site = new URI(parts.group(1).toLowerCase(Locale.ROOT)).parseServerAuthority();
        int port =
            site.getPort() == ("https".equals(site.getScheme()) ? 443 : 80) ? -1 : site.getPort();
        String origin = site.getScheme() + "://" + site.getHost() + (port < 0 ? "" : ":" + port);
        if (port <= 65_535) {
          return new URI(origin + (rest.startsWith("/") ? "" : "/") + rest).normalize();
        }
      }
    } catch (URISyntaxException malformed) {
      // Reported below, like any other text that is no URL.
    }
    throw new Skipped("it is not a valid http or https URL");
  }

  /** Where {@code reference} leads from {@code base}, by the rules for a link on that page. */
  static URI resolve(URI base, String reference) throws Skipped {
    return parse(
        new Document(base.toString()).appendElement("a").attr("href", reference).absUrl("href"));
  }

  /** The scheme, host and port. */
  public static String site(URI url) {
    return url.getScheme() + "://" + url.getRawAuthority();
  }

  private static String escaped(String text) {
    return PercentCodec.encode(text, StandardCharsets.UTF_8);
  }
}
