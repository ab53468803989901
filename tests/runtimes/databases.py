"""A way into a store's tables that goes around the runtimes. Close those that have a SQLite file first."""

from __future__ import annotations

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any


def execute(stores: dict[str, Any], script: str) -> None:
    settings = stores["conversation"]
    if settings["kind"] == "sqlite":
        with closing(sqlite3.connect(Path(settings["path"], "agentic.db"))) as database:
            database.executescript(script)
        return
    import psycopg

    with psycopg.connect(settings["url"]) as database:
        schema = settings["schema"]
        database.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}; SET search_path TO {schema}; {script}")
