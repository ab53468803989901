"""SQLite: one file in WAL mode, synced at every commit."""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Sequence
from typing import Any

from agentic.errors import StoreError
from agentic.stores.base import Unreachable
from agentic.stores.database import Connection, Database, Row

_BUSY_S = 30
_DAMAGE = ("malformed", "not a database", "no such table", "no such column", "constraint", "decode")


class _Connection:
    def __init__(self, file: str) -> None:
        self._sqlite = sqlite3.connect(file, timeout=_BUSY_S, isolation_level=None, check_same_thread=False)

    def run(self, statement: str, *parameters: Any) -> Sequence[Row]:
        return self._sqlite.execute(statement, parameters).fetchall()

    def run_each(self, statement: str, rows: Sequence[Row]) -> None:
        self._sqlite.executemany(statement, rows)

    def changed_each(self, statement: str, rows: Sequence[Row]) -> list[bool]:
        return [self._sqlite.execute(statement, row).rowcount == 1 for row in rows]

    def lock(self, name: str) -> None:
        """A write transaction has the whole file."""

    def close(self) -> None:
        self._sqlite.close()


class Sqlite(Database):
    error = sqlite3.Error
    begin = "BEGIN IMMEDIATE"
    key_type = "TEXT"

    def __init__(self, file: str) -> None:
        super().__init__()
        self.location = file

    def open(self) -> None:
        try:
            os.makedirs(os.path.dirname(self.location), exist_ok=True)
        except (OSError, ValueError) as error:
            why = getattr(error, "strerror", None) or error
            raise Unreachable(
                f"cannot make the folder of the store {self.location}: {why}; name a folder you can write to"
            ) from None
        super().open()
        self.read(_use_wal)  # Only now, so that a file that was refused is left as it was.

    def connect(self) -> Connection:
        connection = _Connection(self.location)
        try:
            # macOS needs `fullfsync` to reach the disk. `secure_delete` makes forget() overwrite.
            for pragma in ("synchronous = FULL", "fullfsync = ON", "secure_delete = ON"):
                connection.run(f"PRAGMA {pragma}")
        except BaseException:
            connection.close()
            raise
        return connection

    def has_tables(self, connection: Connection) -> bool:
        return bool(connection.run("SELECT 1 FROM sqlite_master WHERE name = 'agentic_format'"))

    def explain(self, error: Exception) -> StoreError:
        cause = str(error)
        if any(sign in cause for sign in _DAMAGE):
            return self.damaged(cause)
        if "unable to open" in cause or "readonly" in cause:
            return Unreachable(f"cannot open the store {self.location}: {cause}; check the path and its mode")
        if "locked" in cause:
            fix = f"another process has held it for {_BUSY_S} s; end that transaction"
        else:
            fix = "check that the disk is not full"
        return StoreError(f"the store {self.location} failed: {cause}; {fix}, then submit the turn again")


def _use_wal(connection: Connection) -> None:
    """SQLite does not wait for the lock that this takes, and processes that start together contend for it."""
    deadline = time.monotonic() + _BUSY_S
    while True:
        try:
            connection.run("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
