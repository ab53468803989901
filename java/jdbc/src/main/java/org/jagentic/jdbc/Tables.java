package org.jagentic.jdbc;

import java.util.List;
import java.util.stream.Stream;

/**
 * Format 1 of the stored log, as docs/storage.md specifies it. The Python engine has the same
 * statements.
 */
final class Tables {
  static final long VERSION = 1;

  /** <code>{key}</code> is the type of an indexed id. */
  static final String CREATE =
      """
      CREATE TABLE agentic_format (version INTEGER NOT NULL);
      INSERT INTO agentic_format VALUES (1);
      CREATE TABLE agentic_heads (
          conversation {key} NOT NULL PRIMARY KEY,
          long_id TEXT,
          incarnation BIGINT NOT NULL,
          next_sequence BIGINT NOT NULL,
          updated_ms BIGINT NOT NULL,
          unfinished {key},
          needs_recovery INTEGER NOT NULL,
          wake_at_ms BIGINT,
          snapshot TEXT
      );
      CREATE INDEX agentic_heads_recovery ON agentic_heads (conversation) WHERE needs_recovery = 1;
      CREATE INDEX agentic_heads_wake ON agentic_heads (wake_at_ms) WHERE wake_at_ms IS NOT NULL;
      CREATE TABLE agentic_segments (
          conversation {key} NOT NULL,
          sequence BIGINT NOT NULL,
          turn {key} NOT NULL,
          long_id TEXT,
          timestamp_ms BIGINT NOT NULL,
          events TEXT NOT NULL,
          PRIMARY KEY (conversation, sequence)
      );
      CREATE INDEX agentic_segments_turn ON agentic_segments (conversation, turn, sequence);
      CREATE TABLE agentic_pending (
          conversation {key} NOT NULL,
          turn {key} NOT NULL,
          since_ms BIGINT NOT NULL,
          entry TEXT NOT NULL,
          PRIMARY KEY (conversation, turn)
      );
      CREATE TABLE agentic_usage (
          meter {key} NOT NULL,
          charge {key} NOT NULL,
          at_ms BIGINT NOT NULL,
          amount DOUBLE PRECISION NOT NULL,
          PRIMARY KEY (meter, charge)
      );
      CREATE INDEX agentic_usage_window ON agentic_usage (meter, at_ms);
      CREATE TABLE agentic_facts (
          owner {key} NOT NULL,
          name {key} NOT NULL,
          fact TEXT NOT NULL,
          PRIMARY KEY (owner, name)
      )
      """;

  private static final String SEGMENT = "turn, long_id, sequence, timestamp_ms, events";
  private static final String NO_PEER =
      "(conversation < 'system:peer:' OR conversation >= 'system:peer;')";
  private static final String HEADS =
      "SELECT conversation, long_id, wake_at_ms FROM agentic_heads WHERE " + NO_PEER;

  // Given "s.turn IN (?, h.unfinished)", Postgres reads the whole conversation and filters it.
  static final String LOAD =
      """
      SELECT s.turn, s.long_id, s.sequence, s.timestamp_ms, s.events,
          h.incarnation, h.next_sequence, h.snapshot
      FROM agentic_heads h LEFT JOIN agentic_segments s
          ON s.conversation = h.conversation AND s.turn = ?
      WHERE h.conversation = ?
      UNION ALL
      SELECT s.turn, s.long_id, s.sequence, s.timestamp_ms, s.events,
          h.incarnation, h.next_sequence, h.snapshot
      FROM agentic_heads h JOIN agentic_segments s ON s.conversation = h.conversation
          AND s.turn = (SELECT unfinished FROM agentic_heads WHERE conversation = ?)
      WHERE h.conversation = ? AND h.unfinished <> ?
      """;
  static final String SEGMENTS =
      "SELECT " + SEGMENT + " FROM agentic_segments WHERE conversation = ? ORDER BY sequence";
  static final String SEGMENTS_BEFORE =
      "SELECT "
          + SEGMENT
          + " FROM agentic_segments WHERE conversation = ? AND sequence < ?"
          + " ORDER BY sequence DESC LIMIT ?";
  static final String CONVERSATIONS = HEADS + " AND conversation > ? ORDER BY conversation LIMIT ?";
  static final String NEEDING_RECOVERY = HEADS + " AND needs_recovery = 1 ORDER BY conversation";
  static final String WAKES = HEADS + " AND wake_at_ms <= ? ORDER BY wake_at_ms";
  static final String PENDING = "SELECT conversation, entry FROM agentic_pending WHERE " + NO_PEER;

  static final String POSITION =
      "SELECT incarnation, next_sequence FROM agentic_heads WHERE conversation = ?";

  static final String INSERT_HEAD =
      """
      INSERT INTO agentic_heads (next_sequence, updated_ms, unfinished, needs_recovery, wake_at_ms,
          snapshot, conversation, incarnation, long_id)
      VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING
      """;
  static final String UPDATE_HEAD =
      """
      UPDATE agentic_heads
      SET next_sequence = ?, updated_ms = ?, unfinished = ?, needs_recovery = ?, wake_at_ms = ?,
          snapshot = ?
      WHERE conversation = ? AND incarnation = ? AND next_sequence = ?
      """;
  static final String INSERT_SEGMENT =
      """
      INSERT INTO agentic_segments (conversation, turn, long_id, sequence, timestamp_ms, events)
      VALUES (?, ?, ?, ?, ?, ?)
      """;
  static final String DELETE_PENDING =
      "DELETE FROM agentic_pending WHERE conversation = ? AND turn = ?";
  static final String INSERT_PENDING =
      "INSERT INTO agentic_pending (conversation, turn, since_ms, entry) VALUES (?, ?, ?, ?)";

  static final String EXPIRE_CHARGES = "DELETE FROM agentic_usage WHERE meter = ? AND at_ms <= ?";
  static final String CHARGED = "SELECT 1 FROM agentic_usage WHERE meter = ? AND charge = ?";
  static final String USED = "SELECT coalesce(sum(amount), 0) FROM agentic_usage WHERE meter = ?";
  static final String INSERT_CHARGE =
      "INSERT INTO agentic_usage (meter, charge, at_ms, amount) VALUES (?, ?, ?, ?)";

  static final String FACTS = "SELECT fact FROM agentic_facts WHERE owner = ? ORDER BY name";
  static final String DELETE_FACT = "DELETE FROM agentic_facts WHERE owner = ? AND name = ?";
  static final String SET_FACT =
      """
      INSERT INTO agentic_facts (owner, name, fact)
      VALUES (?, ?, ?)
      ON CONFLICT (owner, name) DO UPDATE SET fact = excluded.fact
      """;

  /** Heads go first: their row locks make a writer in mid-append finish before its segments go. */
  static final List<String> FORGET =
      Stream.of("agentic_heads", "agentic_segments", "agentic_pending")
          .map(
              "DELETE FROM %s WHERE conversation = ? OR (conversation >= ? AND conversation < ?)"
                  ::formatted)
          .toList();

  private Tables() {}
}
