package org.jagentic.core.engine;

import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.HexFormat;

/** Names that must be the same wherever and whenever they are computed. */
public final class Identity {
  private Identity() {}

  /** A turn id holds no NUL, so no two calls share a key. {@code index} is a number or a name. */
  public static String idempotencyKey(String conversationId, String turnId, Object index) {
    return sha256(conversationId + '\0' + turnId + '\0' + index);
  }

  /**
   * The key of a user's limits and facts: {@code USER} or {@code TENANT/USER}, with {@code %} and
   * {@code /} escaped in each part.
   */
  public static String who(String userId, String tenant) {
    return tenant == null ? escaped(userId) : escaped(tenant) + "/" + escaped(userId);
  }

  /** The digest of {@link Text#utf8}, in hex. */
  public static String sha256(String text) {
    try {
      return HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(Text.utf8(text)));
    } catch (NoSuchAlgorithmException e) {
      throw new AssertionError("every Java platform has SHA-256", e);
    }
  }

  private static String escaped(String part) {
    return part.replace("%", "%25").replace("/", "%2F");
  }
}
