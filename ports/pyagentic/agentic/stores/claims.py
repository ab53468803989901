"""Keeps two copies of SQLite in one process off one file, where each would cancel the other's locks."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable
from weakref import WeakKeyDictionary

from agentic.errors import StoreError

_lock = threading.Lock()
_claims: WeakKeyDictionary[object, dict[str, str]] = WeakKeyDictionary()


def claim(holder: object, library: str, files: Iterable[str]) -> None:
    wanted = dict.fromkeys(map(os.path.realpath, files), library)
    with _lock:
        for claimed in _claims.values():
            for file in wanted:
                if claimed.get(file, library) != library:
                    raise StoreError(
                        f"the store {file} is open through {claimed[file]} in this process, and {library} "
                        "would cancel its locks; close the other runtime first"
                    )
        _claims.setdefault(holder, {}).update(wanted)


def release(holder: object) -> None:
    with _lock:
        _claims.pop(holder, None)
