"""A corpus in Postgres with pgvector. `PgCorpus.java` runs the same statements on the same tables."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from agentic import secrets
from agentic.engine.requests import Passage
from agentic.errors import ValidationError
from agentic.retrieval.embedders import Vector
from agentic.retrieval.fault import Fault
from agentic.retrieval.settings import Settings

if TYPE_CHECKING:
    from psycopg import Connection

_FORMAT = 1
_MAX_INDEXED_DIMENSION = 2000  # pgvector's limit; longer vectors are scanned.
_CATALOGUE = """CREATE TABLE IF NOT EXISTS agentic_corpora (
    number SERIAL PRIMARY KEY, name TEXT NOT NULL UNIQUE,
    version INTEGER NOT NULL, dimension INTEGER NOT NULL)"""
_TABLE = """CREATE TABLE {table} (
    source TEXT NOT NULL, id TEXT COLLATE "C" NOT NULL, text TEXT NOT NULL,
    embedding vector({dimension}) NOT NULL, PRIMARY KEY (source, id))"""
_GRAPH = """CREATE INDEX ON {table} USING hnsw (embedding vector_cosine_ops)
    WITH (m = {m}, ef_construction = {ef_construction})"""
_UPSERT = """INSERT INTO {table} AS old VALUES (%s, %s, %s, %s::vector) ON CONFLICT (source, id)
    DO UPDATE SET text = excluded.text, embedding = excluded.embedding
    WHERE (old.text, old.embedding) <> (excluded.text, excluded.embedding)"""
_SEARCH = """SELECT id, text, floor((1 - coalesce(nullif(distance, 'NaN'), 1)) * 1e9 + 0.5) / 1e9 AS score
    FROM (SELECT id, text, embedding <=> %s::vector AS distance FROM {table} ORDER BY 3 LIMIT %s) nearest
    ORDER BY score DESC, id LIMIT %s"""


class PgCorpus:
    """One connection, made again after it is lost. A corpus's table is named by a number, never by a user."""

    def __init__(self, settings: Settings) -> None:
        try:
            import psycopg  # noqa: F401
        except ImportError:
            raise ValidationError('pgvector needs psycopg; run pip install ".[postgres]"') from None
        if not (settings.get("url") or settings.get("jdbc_url")):
            raise ValidationError("retrieval.vector_store.url: this key is required with kind: pgvector")
        self._settings = settings
        self._name = settings.get("corpus", "default")
        self._ef_search = min(settings.get("ef_search", 128), 1000)
        self._lock = threading.Lock()
        self._connection: Connection[Any] | None = None
        self._table, self._dimension = "", 0

    def attach(self, dimension: int | None) -> None:
        """Find the corpus. Given a dimension, create it if need be."""
        with self._connected() as db, db.transaction():
            row = self._find(db) or (self._create(db, dimension) if dimension else None)
        if row is None:
            raise Fault(f"there is no corpus {self._name!r} in Postgres; check its name, or fill it first")
        number, version, self._dimension = row
        if version > _FORMAT:
            raise Fault(f"corpus {self._name!r} has format {version}, which is newer; upgrade agentic-flink")
        self._table = f"agentic_corpus_{number}"

    def replace(self, source: str, passages: Sequence[Settings], vectors: Sequence[Vector]) -> None:
        """Make these the passages of `source`, all at once."""
        rows = [
            (_storable(source), _storable(passage["id"]), _storable(passage["text"]), self._literal(vector))
            for passage, vector in zip(passages, vectors, strict=True)
        ]
        with self._connected() as db, db.transaction():
            db.execute("SELECT pg_advisory_xact_lock(7002, hashtext(%s))", [_storable(source)])
            gone = f"DELETE FROM {self._table} WHERE source = %s AND id <> ALL (%s)"
            db.execute(gone, [_storable(source), [row[1] for row in rows]])
            db.cursor().executemany(_UPSERT.format(table=self._table), rows)

    def search(self, query: Vector, top_k: int) -> list[Passage]:
        arguments = [self._literal(query), max(top_k, self._ef_search), top_k]
        with self._connected() as db:
            return [Passage(*row) for row in db.execute(_SEARCH.format(table=self._table), arguments)]

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _find(self, db: Connection[Any]) -> Any:
        if db.execute("SELECT to_regclass('agentic_corpora')").fetchone() == (None,):
            return None
        find = "SELECT number, version, dimension FROM agentic_corpora WHERE name = %s"
        return db.execute(find, [self._name]).fetchone()

    def _create(self, db: Connection[Any], dimension: int) -> Any:
        from psycopg import sql

        db.execute("SELECT pg_advisory_xact_lock(7002)")
        db.execute("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")
        if schema := self._settings.get("schema"):
            db.execute(sql.SQL("CREATE SCHEMA IF NOT EXISTS {}").format(sql.Identifier(schema)))
        db.execute(_CATALOGUE)
        add = (
            "INSERT INTO agentic_corpora VALUES (DEFAULT, %s, %s, %s) ON CONFLICT DO NOTHING RETURNING number"
        )
        for (number,) in db.execute(add, [self._name, _FORMAT, dimension]).fetchall():
            table, m = f"agentic_corpus_{number}", self._settings.get("m", 16)
            db.execute(_TABLE.format(table=table, dimension=dimension))
            if dimension <= _MAX_INDEXED_DIMENSION:
                breadth = max(self._settings.get("ef_construction", 100), 2 * m)
                db.execute(_GRAPH.format(table=table, m=m, ef_construction=breadth))
        return self._find(db)

    def _literal(self, vector: Vector) -> str:
        if len(vector) != self._dimension:
            raise Fault(
                f"corpus {self._name!r} has {self._dimension} dimensions, but the embedder gives "
                f"{len(vector)}; use the embedder that filled it, or another corpus"
            )
        return str(list(vector))

    @contextmanager
    def _connected(self) -> Iterator[Connection[Any]]:
        import psycopg

        with self._lock:
            try:
                if self._connection is None or self._connection.closed:
                    self._connection = self._connect()
                yield self._connection
            except psycopg.Error as error:
                cause = str(error).partition("\n")[0]
                raise Fault(
                    f"corpus {self._name!r}: {cause}", isinstance(error, psycopg.OperationalError)
                ) from None

    def _connect(self) -> Connection[Any]:
        import psycopg

        given = {
            key: secrets.expand(self._settings[key]) for key in ("user", "password") if key in self._settings
        }
        url = secrets.expand(self._settings.get("url") or self._settings["jdbc_url"]).removeprefix("jdbc:")
        db = psycopg.connect(url, autocommit=True, connect_timeout=10, **given)  # type: ignore[arg-type]
        if schema := self._settings.get("schema"):
            db.execute("SELECT set_config('search_path', quote_ident(%s) || ', public', false)", [schema])
        db.execute(f"SET hnsw.ef_search = {self._ef_search}")
        db.execute("SET hnsw.iterative_scan = relaxed_order")  # Look past rows that have been replaced.
        return db


def _storable(text: str) -> str:
    """Postgres takes neither NUL nor a lone surrogate."""
    return text.encode("utf-8", "replace").decode().replace("\0", "?")
