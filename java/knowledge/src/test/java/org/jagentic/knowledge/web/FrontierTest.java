package org.jagentic.knowledge.web;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.List;
import org.jagentic.core.engine.Block;
import org.jagentic.knowledge.web.Frontier.Visit;
import org.junit.jupiter.api.Test;

class FrontierTest {
  private static final String FORMAT_1 =
      """
      {"format":1,"seen":{"http://a.test/":["http://a.test/","http://a.test/b"]},\
      "visits":[{"url":"http://a.test/b","source":"seed","depth":1,"root":"http://a.test/"}]}""";

  private final Frontier frontier = new Frontier(WebOptions.of(Block.of(null)));

  @Test
  void aSnapshotOfFormatOneIsStillWrittenAndRead() {
    frontier.restore(FORMAT_1);
    assertEquals(FORMAT_1, frontier.snapshot());
    frontier.finish(next(), List.of("http://a.test/", "http://a.test/c"));
    assertEquals(new Visit("http://a.test/c", "seed", 2, "http://a.test/"), next());
  }

  @Test
  void aCrawlThatHasEndedIsMadeAgainInFull() throws Skipped {
    for (int round = 0; round < 2; round++) {
      frontier.request("HTTP://A.test:80#top", "seed", 0);
      frontier.finish(next(), List.of("http://a.test/b"));
      assertEquals(FORMAT_1, frontier.snapshot());
      frontier.finish(next(), List.of());
      assertEquals(0, frontier.crawlCount());
    }
  }

  private Visit next() {
    return frontier.heads().iterator().next();
  }
}
