package org.jagentic.jdbc;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.util.List;
import java.util.stream.Stream;
import org.jagentic.core.AgenticException;
import org.jagentic.core.engine.Block;
import org.jagentic.core.json.Json;
import org.junit.jupiter.api.Test;

class PostgresAddressTest {
  private static PostgresAddress of(Object... settings) {
    return PostgresAddress.of(new Block(Json.object(settings)));
  }

  @Test
  void libpqsFormIsDecodedAndItsOptionsRenamed() {
    PostgresAddress address =
        of("url", "postgres://a%40b:p+w%2F@x@[::1]:6432/my%20db?connect_timeout=3");
    assertEquals("postgresql://[::1]:6432/my db", address.toString());
    assertEquals(
        List.of("a@b", "p+w/@x", "3"),
        Stream.of("user", "password", "connectTimeout").map(address.options()::get).toList());
  }

  @Test
  void settingsBeatTheAddress() {
    String url = "jdbc:postgresql://db_1/agents?user=old&currentSchema=old";
    assertEquals("old", of("jdbc_url", url).schema());
    PostgresAddress address = of("jdbc_url", url, "user", "new", "schema", "new");
    assertEquals(List.of("new", "new"), List.of(address.schema(), address.options().get("user")));
  }

  @Test
  void aRefusalDoesNotQuoteThePassword() {
    for (String url :
        List.of(
            "mysql://u:hunter2@h/d",
            "postgresql://u:hunter2@h:99999/d",
            "postgresql://u:hunter2@h/d?colour=red")) {
      AgenticException refusal = assertThrows(AgenticException.class, () -> of("url", url));
      assertEquals(AgenticException.Kind.VALIDATION, refusal.kind());
      assertFalse(refusal.getMessage().contains("hunter2"));
    }
  }
}
