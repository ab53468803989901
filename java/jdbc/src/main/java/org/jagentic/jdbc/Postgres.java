package org.jagentic.jdbc;

import java.sql.SQLException;
import java.util.Objects;
import java.util.regex.Pattern;
import org.jagentic.core.AgenticException;
import org.jagentic.core.engine.Block;
import org.jagentic.core.stores.Unreachable;

/** Postgres, through its JDBC driver. */
public final class Postgres implements Dialect {
  // By SQLSTATE.
  private static final Pattern LOST = Pattern.compile("08.*|57P.*");
  private static final Pattern DAMAGE = Pattern.compile("23.*|XX00.|42P01|42703");
  private static final String DEADLOCK = "40P01";

  private final PostgresAddress address;

  public Postgres(Block settings) {
    address = PostgresAddress.of(settings);
  }

  @Override
  public String location() {
    return address.toString();
  }

  @Override
  public String keyType() {
    return "TEXT COLLATE \"C\"";
  }

  /** The compare-and-set and the locks rely on each statement seeing what has been committed. */
  @Override
  public String begin() {
    return "BEGIN ISOLATION LEVEL READ COMMITTED";
  }

  @Override
  public int readers() {
    return 4;
  }

  @Override
  public Session connect() {
    Session session = null;
    try {
      session = new Session(address.connect());
      // A plan made while a table was small would otherwise go on scanning it as it grows.
      session.run(
          "SELECT set_config('enable_seqscan', 'off', false), set_config('jit', 'off', false)");
      if (address.schema() != null) {
        session.run("SELECT set_config('search_path', quote_ident(?), false)", address.schema());
      }
      return session;
    } catch (SQLException failure) {
      if (session != null) {
        session.close();
      }
      throw new Unreachable(
          "cannot connect to the store "
              + address
              + ": "
              + address.cause(failure)
              + "; check its address and credentials, and that the server is up",
          failure);
    }
  }

  /**
   * Not to_regclass(), whose cache can miss tables that were made while this waited for the lock.
   */
  @Override
  public boolean hasTables(Session session) throws SQLException {
    String sql =
        "SELECT 1 FROM pg_tables WHERE tablename = 'agentic_format'"
            + " AND schemaname = coalesce(?::name, current_schema())";
    return !session.run(sql, address.schema()).isEmpty();
  }

  @Override
  public void beforeCreating(Session session) throws SQLException {
    session.run("SELECT pg_advisory_xact_lock(7001)");
    String schema = address.schema();
    // Asked first because IF NOT EXISTS needs the right to create, even when the schema exists.
    if (schema != null
        && session.run("SELECT 1 FROM pg_namespace WHERE nspname = ?::name", schema).isEmpty()) {
      session.run("CREATE SCHEMA \"" + schema.replace("\"", "\"\"") + "\"");
    }
  }

  @Override
  public void lock(Session session, String name) throws SQLException {
    session.run("SELECT pg_advisory_xact_lock(7002, hashtext(?))", name);
  }

  /**
   * A server that restarted has closed the idle connections. One that is silent has had its time.
   */
  @Override
  public boolean isWorthRepeating(SQLException failure) {
    boolean silent = first(failure).getCause() instanceof java.net.SocketTimeoutException;
    return state(failure).equals(DEADLOCK) || (LOST.matcher(state(failure)).matches() && !silent);
  }

  @Override
  public RuntimeException explain(SQLException failure) {
    if (DAMAGE.matcher(state(failure)).matches()) {
      return damaged(address.cause(failure), first(failure));
    }
    String message =
        LOST.matcher(state(failure)).matches()
            ? "the connection to the store %s was lost: %s; submit the turn again once the server is back"
            : "the store %s failed: %s; fix that, then submit the turn again";
    return AgenticException.store(
        message.formatted(address, address.cause(failure)), first(failure));
  }

  /** The server's own error. That of a batch wraps it, and quotes the rows being written. */
  static SQLException first(SQLException failure) {
    return failure.getNextException() == null ? failure : failure.getNextException();
  }

  private static String state(SQLException failure) {
    return Objects.toString(first(failure).getSQLState(), "");
  }
}
