package org.jagentic.knowledge.web;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.net.URI;
import java.nio.charset.Charset;
import java.nio.charset.StandardCharsets;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.regex.Pattern;
import org.jsoup.Jsoup;
import org.jsoup.nodes.Document;
import org.jsoup.nodes.Element;
import org.jsoup.nodes.Node;
import org.jsoup.nodes.TextNode;
import org.jsoup.select.NodeVisitor;

/** What a reader would see at {@code url}, which is where the redirects ended. */
public record Page(String url, String title, String text, List<String> links) {
  private static final Pattern MARKUP = Pattern.compile("(?i)\\s*<(!doctype html|html)");
  private static final Pattern BREAKS = Pattern.compile(" ?\\n[ \\n]*");
  private static final Pattern SPACES = Pattern.compile(" +");

  /** Whether a body of this media type is worth reading. A missing type is decided by the body. */
  static boolean isText(String type) {
    return type.isEmpty()
        || type.startsWith("text/")
        || type.equals("application/json")
        || isHtml(type);
  }

  /** {@code charset} is the one in the response's header, or null. */
  static Page of(URI url, String type, Charset charset, byte[] body) throws IOException {
    String plain = new String(body, charset == null ? StandardCharsets.UTF_8 : charset);
    if (plain.indexOf(0) >= 0) {
      throw new Skipped("it is binary, not text");
    }
    if (!isHtml(type) && !(type.isEmpty() && MARKUP.matcher(plain).lookingAt())) {
      return new Page(url.toString(), "", plain.strip(), List.of());
    }
    Document html =
        Jsoup.parse(
            new ByteArrayInputStream(body),
            charset == null ? null : charset.name(),
            url.toString());
    List<String> links = links(html);
    html.select("script, style, noscript, template, nav, svg").remove();
    return new Page(url.toString(), html.title(), paragraphs(html.body()), links);
  }

  private static boolean isHtml(String type) {
    return type.equals("text/html") || type.equals("application/xhtml+xml");
  }

  private static List<String> links(Document html) {
    Set<String> links = new LinkedHashSet<>();
    for (Element link : html.select("a[href]")) {
      try {
        links.add(Urls.parse(link.absUrl("href")).toString());
      } catch (Skipped notAPage) {
        // A mailto: or javascript: link.
      }
    }
    return List.copyOf(links);
  }

  /** Blocks become paragraphs, which is where the chunker prefers to cut. */
  private static String paragraphs(Element body) {
    StringBuilder text = new StringBuilder();
    body.traverse(
        new NodeVisitor() {
          @Override
          public void head(Node node, int depth) {
            text.append(node instanceof TextNode words ? words.text() : gap(node));
          }

          @Override
          public void tail(Node node, int depth) {
            text.append(gap(node));
          }
        });
    return String.join("\n\n", BREAKS.split(SPACES.matcher(text).replaceAll(" "))).strip();
  }

  private static String gap(Node node) {
    if (node.nameIs("td") || node.nameIs("th") || node.nameIs("br")) {
      return " ";
    }
    return node instanceof Element element && element.isBlock() ? "\n" : "";
  }
}
