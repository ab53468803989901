"""Postgres, through psycopg."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import psycopg
from psycopg import sql

from agentic import secrets
from agentic.engine.values import JsonObject
from agentic.errors import StoreError, ValidationError
from agentic.stores.base import Unreachable
from agentic.stores.database import Connection, Database, Row

# A server that vanishes without closing its connections is noticed in about half a minute.
_DEFAULTS = {
    "application_name": "agentic",
    "client_encoding": "UTF8",
    "connect_timeout": "10",
    "keepalives_idle": "15",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}
_JDBC_OPTIONS = {"ApplicationName": "application_name", "connectTimeout": "connect_timeout"}
_FORM = "postgresql://[user[:password]@]host[:port]/database"


class _Connection:
    def __init__(self, parameters: dict[str, Any]) -> None:
        self.raw = psycopg.connect(autocommit=True, **parameters)
        self._cursor = self.raw.cursor()

    def run(self, statement: str, *parameters: Any) -> Sequence[Row]:
        self._cursor.execute(statement.replace("?", "%s"), parameters or None)
        return self._cursor.fetchall() if self._cursor.rownumber is not None else ()

    def run_each(self, statement: str, rows: Sequence[Row]) -> None:
        self.changed_each(statement, rows)

    def changed_each(self, statement: str, rows: Sequence[Row]) -> list[bool]:
        if len(rows) == 1:
            self.run(statement, *rows[0])
        else:
            self._cursor.executemany(statement.replace("?", "%s"), rows, returning=True)  # One round trip.
        changed = [self._cursor.rowcount == 1]
        while self._cursor.nextset():
            changed.append(self._cursor.rowcount == 1)
        return changed

    def lock(self, name: str) -> None:
        self.run("SELECT pg_advisory_xact_lock(7002, hashtext(?))", name)

    def close(self) -> None:
        self.raw.close()


class Postgres(Database):
    error = psycopg.Error
    # The compare-and-set and the locks rely on each statement seeing what has been committed.
    begin = "BEGIN ISOLATION LEVEL READ COMMITTED"
    key_type = 'TEXT COLLATE "C"'

    def __init__(self, settings: JsonObject) -> None:
        super().__init__()
        self._parameters = given = _parameters(settings)
        in_url = given.pop("currentSchema", None)
        self._schema = secrets.expand(settings["schema"]) if "schema" in settings else in_url
        address = f"{given.get('host', '')}:{given.get('port', 5432)}/{given.get('dbname', '')}"
        self.location = f"postgresql://{address}" + (f" (schema {self._schema})" if self._schema else "")

    def connect(self) -> Connection:
        try:
            connection = _Connection(self._parameters)
        except psycopg.ProgrammingError as error:
            raise ValidationError(f"the url of the store {self.location}: {self._cause(error)}") from None
        except psycopg.Error as error:
            raise Unreachable(
                f"cannot connect to the store {self.location}: {self._cause(error)}; "
                "check its address and credentials, and that the server is up"
            ) from None
        # A plan made while a table was small would otherwise go on scanning it as it grows.
        connection.run("SET enable_seqscan = off; SET jit = off")
        if self._schema:
            connection.raw.execute(sql.SQL("SET search_path TO {}").format(sql.Identifier(self._schema)))
        return connection

    def has_tables(self, connection: Connection) -> bool:
        # Not to_regclass(), whose cache can miss tables that were made while this waited for the lock.
        found = "SELECT 1 FROM pg_tables WHERE tablename = 'agentic_format' AND schemaname = "
        return bool(connection.run(found + "coalesce(?::name, current_schema())", self._schema))

    def create_tables(self, connection: Connection) -> None:
        self.before_creating(connection)
        super().create_tables(connection)

    def before_creating(self, connection: Connection) -> None:
        """Wait for others who are creating tables, and make the schema."""
        assert isinstance(connection, _Connection)
        connection.run("SELECT pg_advisory_xact_lock(7001)")
        # Asked first because `IF NOT EXISTS` needs the right to create, even when the schema exists.
        if self._schema and not connection.run("SELECT 1 FROM pg_namespace WHERE nspname = ?", self._schema):
            connection.raw.execute(sql.SQL("CREATE SCHEMA {}").format(sql.Identifier(self._schema)))

    def is_lost(self, connection: Connection) -> bool:
        return isinstance(connection, _Connection) and connection.raw.closed

    def explain(self, error: Exception) -> StoreError:
        state, cause = getattr(error, "sqlstate", None), self._cause(error)
        if state is None or state.startswith(("08", "57P")):
            return StoreError(
                f"the connection to the store {self.location} was lost: {cause}; "
                "submit the turn again once the server is back"
            )
        if state.startswith(("23", "XX00", "42P01", "42703")):
            return self.damaged(cause)
        return StoreError(f"the store {self.location} failed: {cause}; fix that, then submit the turn again")

    def _cause(self, error: Exception) -> str:
        """The first line only: the rest may quote the rows being written."""
        return secrets.scrub(str(error), [self._parameters.get("password", "")]).strip().partition("\n")[0]


def _parameters(settings: JsonObject) -> dict[str, str]:
    """libpq's parameters, from an address in its own form or JDBC's. No message quotes the address."""
    text = secrets.expand(settings.get("url") or settings.get("jdbc_url") or "").removeprefix("jdbc:")
    try:
        url = urlsplit(text)
        parts = {"host": url.hostname, "port": url.port, "user": url.username, "password": url.password}
        if url.scheme not in ("postgresql", "postgres"):
            raise ValueError
    except ValueError:
        raise ValidationError(f"a postgres store needs a url of the form {_FORM}") from None
    given = {name: unquote(str(part)) for name, part in {**parts, "dbname": url.path[1:]}.items() if part}
    given.update((_JDBC_OPTIONS.get(name, name), value) for name, value in parse_qsl(url.query))
    given.update((name, secrets.expand(settings[name])) for name in ("user", "password") if name in settings)
    if given.pop("ssl", "false") == "true":
        given.setdefault("sslmode", "verify-full")
    return _DEFAULTS | given
