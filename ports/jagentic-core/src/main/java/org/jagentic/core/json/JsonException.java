package org.jagentic.core.json;

/** Text that is not JSON, or a value that JSON cannot hold. */
public final class JsonException extends IllegalArgumentException {
  private static final long serialVersionUID = 1L;

  JsonException(String message) {
    super(message);
  }
}
