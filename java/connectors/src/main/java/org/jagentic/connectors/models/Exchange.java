package org.jagentic.connectors.models;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.langchain4j.exception.HttpException;
import dev.langchain4j.http.client.HttpClient;
import dev.langchain4j.http.client.HttpRequest;
import dev.langchain4j.http.client.sse.DefaultServerSentEventParser;
import dev.langchain4j.http.client.sse.HttpErrorResponseReceived;
import dev.langchain4j.http.client.sse.HttpStreamingEvent;
import dev.langchain4j.http.client.sse.ServerSentEvent;
import dev.langchain4j.http.client.sse.ServerSentEventParser;
import java.io.ByteArrayOutputStream;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Flow;
import java.util.function.Consumer;
import org.jagentic.connectors.models.Faults.Refused;

/** One request through LangChain4j's HTTP client. No thread waits for it. */
final class Exchange implements Flow.Subscriber<HttpStreamingEvent> {
  /** A stream wraps every few characters in an envelope, so it may be this many times as large. */
  private static final int STREAM_OVERHEAD = 32;

  private final CompletableFuture<Void> done = new CompletableFuture<>();
  private final Consumer<String> onValue;
  private Map<String, List<String>> errorHeaders = Map.of();

  /** The response passed its limit. */
  static final class TooLarge extends RuntimeException {
    private static final long serialVersionUID = 1L;
  }

  private Exchange(Consumer<String> onValue) {
    this.onValue = onValue;
  }

  /**
   * Hands over the reply, or each event of its stream. Cancelling the future drops the connection.
   *
   * @param lines whether a body that opens as JSON holds one value on each line
   */
  static CompletableFuture<Void> run(
      HttpClient client,
      HttpRequest request,
      boolean lines,
      long maxBytes,
      Consumer<String> onValue) {
    Exchange exchange = new Exchange(onValue);
    ServerSentEventParser parser =
        new DefaultServerSentEventParser() {
          @Override
          public Incremental incremental() {
            return new Values(super.incremental(), lines, maxBytes);
          }
        };
    client.stream(request, parser).subscribe(exchange);
    return exchange.done;
  }

  @Override
  public void onSubscribe(Flow.Subscription subscription) {
    done.exceptionally(
        failure -> {
          subscription.cancel();
          return null;
        });
    subscription.request(Long.MAX_VALUE);
  }

  @Override
  public void onNext(HttpStreamingEvent event) {
    if (event instanceof HttpErrorResponseReceived error) {
      errorHeaders = error.headers();
    } else if (event instanceof ServerSentEvent value
        && !value.data().isBlank()
        && !done.isDone()) {
      try {
        onValue.accept(value.data().strip());
      } catch (RuntimeException failure) {
        done.completeExceptionally(failure);
      }
    }
  }

  @Override
  public void onError(Throwable failure) {
    done.completeExceptionally(
        failure instanceof HttpException http
            ? Refused.of(http.statusCode(), http.getMessage(), errorHeaders)
            : failure);
  }

  @Override
  public void onComplete() {
    done.complete(null);
  }

  /** Splits a body into JSON texts. Its first byte tells JSON from server-sent events. */
  private static final class Values implements ServerSentEventParser.Incremental {
    private static final String EVENT_OPENERS = "deir:"; // data, event, id, retry, a comment

    private final ServerSentEventParser.Incremental events;
    private final boolean lines;
    private final long maxBytes;
    private final ByteArrayOutputStream begun = new ByteArrayOutputStream();
    private Boolean isEvents;
    private long size;

    Values(ServerSentEventParser.Incremental events, boolean lines, long maxBytes) {
      this.events = events;
      this.lines = lines;
      this.maxBytes = maxBytes;
    }

    @Override
    public List<ServerSentEvent> feed(ByteBuffer bytes) {
      for (int at = bytes.position(); isEvents == null && at < bytes.limit(); at++) {
        isEvents = Character.isWhitespace(bytes.get(at)) ? null : opensEvents(bytes.get(at));
      }
      size += bytes.remaining();
      if (isEvents == null) {
        return List.of();
      }
      if (size / (isEvents || lines ? STREAM_OVERHEAD : 1) > maxBytes) {
        throw new TooLarge();
      }
      return isEvents ? events.feed(bytes) : split(bytes);
    }

    @Override
    public List<ServerSentEvent> flush() {
      return Boolean.TRUE.equals(isEvents) ? events.flush() : List.of(take());
    }

    private List<ServerSentEvent> split(ByteBuffer bytes) {
      List<ServerSentEvent> values = new ArrayList<>();
      while (bytes.hasRemaining()) {
        byte next = bytes.get();
        begun.write(next);
        if (lines && next == '\n') {
          values.add(take());
        }
      }
      return values;
    }

    private ServerSentEvent take() {
      ServerSentEvent value = new ServerSentEvent(null, begun.toString(UTF_8));
      begun.reset();
      return value;
    }

    private static Boolean opensEvents(byte first) {
      return EVENT_OPENERS.indexOf(first) >= 0;
    }
  }
}
