"""Connections to a SQL database: a small pool, transactions, the format check and one kind of error."""

from __future__ import annotations

import queue
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from agentic.errors import StoreError
from agentic.stores import tables

T = TypeVar("T")
Row = Sequence[Any]

_MAX_READERS = 4


class Connection(Protocol):
    """Statements mark their parameters with `?`."""

    def run(self, statement: str, *parameters: Any) -> Sequence[Row]: ...

    def run_each(self, statement: str, rows: Sequence[Row]) -> None: ...

    def changed_each(self, statement: str, rows: Sequence[Row]) -> list[bool]:
        """Run the statement once for each row of parameters, and say which runs changed a row."""

    def lock(self, name: str) -> None:
        """Keep out other transactions that lock this name, until this one ends."""

    def close(self) -> None: ...


class Database(ABC):
    #: Names the database in messages. It holds no secret.
    location: str
    #: The driver's root error, the statement that starts a transaction, and the type of an indexed id.
    error: type[Exception]
    begin: str
    key_type: str

    def __init__(self) -> None:
        self._idle: list[Connection] = []
        # As a semaphore, but one that Ctrl-C cannot leave locked.
        self._readers: queue.SimpleQueue[None] = queue.SimpleQueue()
        for _ in range(_MAX_READERS):
            self._readers.put(None)
        self._writer = threading.Lock()

    @abstractmethod
    def connect(self) -> Connection:
        """A new connection, in autocommit mode."""

    @abstractmethod
    def has_tables(self, connection: Connection) -> bool:
        """Whether `agentic_format` exists."""

    @abstractmethod
    def explain(self, error: Exception) -> StoreError:
        """The driver's error as one that names the store, the cause and the fix."""

    def is_lost(self, connection: Connection) -> bool:
        return False

    def open(self) -> None:
        """Create the tables if there are none, and refuse a format that this version does not know."""
        if not self.read(self.has_tables):
            self.write(self.create_tables)
        versions = [row[0] for row in self.query("SELECT version FROM agentic_format")]
        if len(versions) != 1 or not isinstance(versions[0], int) or versions[0] < 1:
            raise self.damaged("it has no format version")
        if versions[0] > tables.VERSION:
            raise StoreError(
                f"the store {self.location} has format version {versions[0]}, which is newer than version "
                f"{tables.VERSION} that this release reads; upgrade agentic-flink"
            )

    def create_tables(self, connection: Connection) -> None:
        if not self.has_tables(connection):  # Another process may have been first.
            for statement in tables.CREATE.format(key=self.key_type).split(";"):
                connection.run(statement)

    def damaged(self, why: str) -> StoreError:
        return StoreError(f"the store {self.location} is damaged: {why}; restore it from a backup")

    def query(self, statement: str, *parameters: Any) -> Sequence[Row]:
        return self.read(lambda connection: connection.run(statement, *parameters))

    def read(self, work: Callable[[Connection], T]) -> T:
        self._readers.get()
        try:
            return self._use(work, commit=False)
        finally:
            self._readers.put(None)

    def write(self, work: Callable[[Connection], T]) -> T:
        """Run `work` in a transaction, which is on disk when this returns."""

        def begun(connection: Connection) -> T:
            connection.run(self.begin)
            return work(connection)

        with self._writer:
            return self._use(begun, commit=True)

    def _use(self, work: Callable[[Connection], T], commit: bool) -> T:
        """A connection that saw any error is closed, which also rolls back, so the next use starts clean."""
        while True:
            connection = self._take_idle()
            # A server that restarted has closed the idle connections, and another one will do.
            may_retry = connection is not None
            try:
                connection = connection or self.connect()
                value = work(connection)
                if commit:
                    may_retry = False  # A commit that went unanswered may have held.
                    connection.run("COMMIT")
                sound, connection = connection, None
                self._idle.append(sound)
                return value
            except self.error as error:
                if not (may_retry and connection and self.is_lost(connection)):
                    raise self.explain(error) from None
            finally:
                if connection is not None:
                    self._discard(connection)

    def _take_idle(self) -> Connection | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _discard(self, connection: Connection) -> None:
        with suppress(self.error):
            connection.close()

    def close(self) -> None:
        while connection := self._take_idle():
            self._discard(connection)
