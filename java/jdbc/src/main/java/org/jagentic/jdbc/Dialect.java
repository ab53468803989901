package org.jagentic.jdbc;

import java.sql.SQLException;
import org.jagentic.core.AgenticException;
import org.jagentic.core.stores.Unreachable;

/** What differs between SQLite and Postgres. */
sealed interface Dialect permits Sqlite, Postgres {
  /** Names the database in messages. It holds no secret. */
  String location();

  /** The type of an indexed id. */
  String keyType();

  /** The statement that starts a transaction. */
  String begin();

  /** How many connections read side by side. */
  int readers();

  /** May throw {@link Unreachable}. */
  Session connect() throws SQLException;

  /** Whether {@code agentic_format} exists. */
  boolean hasTables(Session session) throws SQLException;

  /** Runs first in the transaction that creates the tables. */
  default void beforeCreating(Session session) throws SQLException {}

  /**
   * Runs once the format is known to be ours, so that a store that is refused is left as it was.
   */
  default void afterOpening(Session session) throws SQLException {}

  /** Keeps out other transactions that lock this name, until this one ends. */
  default void lock(Session session, String name) throws SQLException {}

  /** Whether the same work, not yet committed, may succeed at once on a new connection. */
  default boolean isWorthRepeating(SQLException failure) {
    return false;
  }

  /** The driver's error as one that names the store, the cause and the fix. */
  RuntimeException explain(SQLException failure);

  default AgenticException damaged(String why, Throwable cause) {
    return AgenticException.store(
        "the store " + location() + " is damaged: " + why + "; restore it from a backup", cause);
  }
}
