"""Embeddings on disk, so that each passage is embedded once. `EmbeddingCache.java` shares the files.

A model has a folder of immutable batch files. Each holds the dimension, then for each text its SHA-256 and
its float32 vector, then a CRC-32 of all that, little-endian. Files appear by rename, so processes need no
lock, and a damaged one only costs embedding its texts again.
"""

from __future__ import annotations

import hashlib
import os
import struct
import uuid
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from agentic.engine.text import utf8

_KEY_BYTES = 32


def cache_folder(name: str) -> Path:
    """Where embeddings, models and native libraries are kept."""
    own, shared = os.environ.get("AGENTIC_CACHE_DIR"), os.environ.get("XDG_CACHE_HOME")
    return (Path(own) if own else Path(shared or Path.home() / ".cache") / "agentic") / name


def key(text: str) -> bytes:
    return hashlib.sha256(utf8(text)).digest()


class EmbeddingCache:
    """The vectors, as bytes, of the model that `identity` names."""

    def __init__(self, identity: str) -> None:
        self._folder = cache_folder("embeddings-v1") / key(identity).hex()[:32]

    def entries(self) -> Iterator[tuple[bytes, bytes]]:
        for path in self._folder.glob("*.bin"):
            with suppress(OSError):
                yield from _parse(path.read_bytes())

    def add(self, entries: Sequence[tuple[bytes, bytes]]) -> None:
        """Keep a batch if the disk allows; without it retrieval is slower to start but still right."""
        body = struct.pack("<I", len(entries[0][1]) // 4) + b"".join(k + vector for k, vector in entries)
        partial = self._folder / f"{uuid.uuid4()}.partial"
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(body + struct.pack("<I", zlib.crc32(body)))
            partial.rename(partial.with_suffix(".bin"))


def _parse(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    body = data[:-4]
    if len(body) < 4 or data[-4:] != struct.pack("<I", zlib.crc32(body)):
        return
    size = _KEY_BYTES + 4 * int.from_bytes(body[:4], "little")
    for at in range(4, len(body), size):
        yield body[at : at + _KEY_BYTES], body[at + _KEY_BYTES : at + size]
