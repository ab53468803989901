"""The workload on DBOS, which always has a database.

Workflows are called directly, which is faster than a partitioned queue and leaves order to the caller.
The file is switched to WAL, and each turn writes a key of its own so that no transcript is rewritten.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Sequence
from contextlib import closing

from dbos import DBOS, DurableObject, SetWorkflowID

from benchmarks.workload import CHARGE, Turn, calls_tool, path_for, reply_to


@DBOS.step()
def lookup_charge() -> object:
    return CHARGE


@DBOS.durable_object("customer")
class Customer(DurableObject):
    @DBOS.workflow()
    def say(self, turn_id: str, text: str) -> str | None:
        path = path_for(text)
        if path is None:
            return None
        reply = reply_to(text, path, lookup_charge() if calls_tool(text) else None)
        self.state.set_many({turn_id: [text, reply]})
        return reply


class Support:
    def __init__(self, name: str, store_dir: str | None, tool_url: str | None) -> None:
        file = f"{store_dir}/dbos.db"
        with closing(sqlite3.connect(file)) as database:
            database.execute("PRAGMA journal_mode=WAL")
        DBOS(config={"name": "help-desk", "system_database_url": f"sqlite:///{file}", "log_level": "ERROR"})
        DBOS.launch()

    def submit(self, turn: Turn) -> str | None:
        with SetWorkflowID("{conversation_id}.{turn_id}".format_map(turn)):
            return Customer.ref(turn["conversation_id"]).say(turn["turn_id"], turn["text"])

    def submit_many(self, turns: Sequence[Turn]) -> list[str | None]:
        return [self.submit(turn) for turn in turns]

    def close(self) -> None:
        DBOS.destroy()
