"""Format 1 of the stored log, as docs/storage.md specifies it. The Java engine has the same statements."""

VERSION = 1

#: `{key}` is the type of an indexed id.
CREATE = """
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
"""

_SEGMENT = "turn, long_id, sequence, timestamp_ms, events"
_NO_CHILD = "(conversation < 'system:peer:' OR conversation >= 'system:peer;')"
_IDS = f"SELECT conversation, long_id FROM agentic_heads WHERE {_NO_CHILD}"

_BOTH = "h.incarnation, h.next_sequence, h.snapshot, s.turn, s.long_id, s.sequence, s.timestamp_ms, s.events"
# Given `s.turn IN (?, h.unfinished)`, Postgres reads the whole conversation and filters it.
LOAD = f"""
SELECT {_BOTH} FROM agentic_heads h
LEFT JOIN agentic_segments s ON s.conversation = h.conversation AND s.turn = ?
WHERE h.conversation = ?
UNION ALL
SELECT {_BOTH} FROM agentic_heads h
JOIN agentic_segments s ON s.conversation = h.conversation
    AND s.turn = (SELECT unfinished FROM agentic_heads WHERE conversation = ?)
WHERE h.conversation = ? AND h.unfinished <> ?
"""
POSITION = "SELECT incarnation, next_sequence FROM agentic_heads WHERE conversation = ?"
SEGMENTS = f"SELECT {_SEGMENT} FROM agentic_segments WHERE conversation = ? ORDER BY sequence"
SEGMENTS_BEFORE = f"""
SELECT {_SEGMENT} FROM agentic_segments WHERE conversation = ? AND sequence < ? ORDER BY sequence DESC LIMIT ?
"""

INSERT_HEAD = """
INSERT INTO agentic_heads (next_sequence, updated_ms, unfinished, needs_recovery, wake_at_ms, snapshot,
    conversation, incarnation, long_id)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING
"""
UPDATE_HEAD = """
UPDATE agentic_heads
SET next_sequence = ?, updated_ms = ?, unfinished = ?, needs_recovery = ?, wake_at_ms = ?, snapshot = ?
WHERE conversation = ? AND incarnation = ? AND next_sequence = ?
"""
INSERT_SEGMENT = f"INSERT INTO agentic_segments (conversation, {_SEGMENT}) VALUES (?, ?, ?, ?, ?, ?)"
DELETE_PENDING = "DELETE FROM agentic_pending WHERE conversation = ? AND turn = ?"
INSERT_PENDING = "INSERT INTO agentic_pending (conversation, turn, since_ms, entry) VALUES (?, ?, ?, ?)"

CONVERSATIONS = f"{_IDS} AND conversation > ? ORDER BY conversation LIMIT ?"
NEEDING_RECOVERY = f"{_IDS} AND needs_recovery = 1 ORDER BY conversation"
DUE = f"{_IDS} AND wake_at_ms <= ? ORDER BY wake_at_ms"
NEXT_WAKE = "SELECT min(wake_at_ms) FROM agentic_heads WHERE wake_at_ms > ?"
PENDING = f"SELECT conversation, entry FROM agentic_pending WHERE {_NO_CHILD}"

# Heads go first: their row locks make a writer in mid-append finish before its segments are deleted.
FORGET = tuple(
    f"DELETE FROM {table} WHERE conversation = ? OR (conversation >= ? AND conversation < ?)"
    for table in ("agentic_heads", "agentic_segments", "agentic_pending")
)

EXPIRE_CHARGES = "DELETE FROM agentic_usage WHERE meter = ? AND at_ms <= ?"
CHARGED = "SELECT 1 FROM agentic_usage WHERE meter = ? AND charge = ?"
USED = "SELECT coalesce(sum(amount), 0) FROM agentic_usage WHERE meter = ?"
INSERT_CHARGE = "INSERT INTO agentic_usage (meter, charge, at_ms, amount) VALUES (?, ?, ?, ?)"

FACTS = "SELECT fact FROM agentic_facts WHERE owner = ? ORDER BY name"
DELETE_FACT = "DELETE FROM agentic_facts WHERE owner = ? AND name = ?"
SET_FACT = """
INSERT INTO agentic_facts (owner, name, fact) VALUES (?, ?, ?)
ON CONFLICT (owner, name) DO UPDATE SET fact = excluded.fact
"""
