package org.jagentic.knowledge.web;

import java.io.IOException;
import java.io.InterruptedIOException;
import java.net.URI;
import java.net.UnknownHostException;
import java.nio.charset.Charset;
import java.util.Locale;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.apache.hc.client5.http.classic.methods.HttpGet;
import org.apache.hc.client5.http.impl.classic.CloseableHttpClient;
import org.apache.hc.core5.http.ClassicHttpResponse;
import org.apache.hc.core5.http.ContentType;
import org.apache.hc.core5.http.Header;
import org.apache.hc.core5.http.HttpEntity;

/**
 * The answer to one GET. {@code location} and {@code charset} may be null.
 *
 * @param body empty unless the answer is a success and text; one byte over the limit if it is too
 *     long
 */
record Download(int status, String location, String type, Charset charset, byte[] body) {
  /** Gives up after {@code timeoutMs} in all, however slowly the server drips. */
  static Download get(CloseableHttpClient client, URI url, int maxBytes, long timeoutMs)
      throws IOException {
    HttpGet request = new HttpGet(url);
    CompletableFuture<Boolean> late = new CompletableFuture<>();
    late.completeOnTimeout(true, timeoutMs, TimeUnit.MILLISECONDS).thenRun(request::cancel);
    try {
      ClassicHttpResponse response = client.executeOpen(null, request, null);
      return read(response, maxBytes);
    } catch (AddressGuard.Refused e) {
      throw new Skipped(e.getMessage());
    } catch (UnknownHostException e) {
      throw new Skipped("there is no host " + url.getHost());
    } catch (IOException | IllegalStateException e) {
      throw late.isDone()
          ? new InterruptedIOException()
          : new Skipped("the request failed: " + e.getMessage());
    } finally {
      // Cancelling frees the connection. Closing would first read the rest of an endless body.
      late.complete(false);
    }
  }

  private static Download read(ClassicHttpResponse response, int maxBytes) throws IOException {
    HttpEntity entity = response.getEntity();
    ContentType declared =
        entity == null ? null : ContentType.parseLenient(entity.getContentType());
    String type = declared == null ? "" : declared.getMimeType().toLowerCase(Locale.ROOT);
    boolean wanted = entity != null && response.getCode() / 100 == 2 && Page.isText(type);
    Header location = response.getFirstHeader("Location");
    return new Download(
        response.getCode(),
        location == null ? null : location.getValue(),
        type,
        declared == null ? null : declared.getCharset(),
        wanted ? entity.getContent().readNBytes(Math.max(maxBytes, maxBytes + 1)) : new byte[0]);
  }

  boolean isRedirect() {
    return status / 100 == 3 && location != null;
  }
}
