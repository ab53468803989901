"""Turns `retrieval.folder` into `retrieval.kb` when a workflow loads, so that no runtime reads files."""

from __future__ import annotations

import codecs
import os
import unicodedata
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agentic.errors import ValidationError
from agentic.retrieval.chunker import split

_SUFFIXES = (".md", ".markdown", ".txt", ".text")
DEFAULT_CHUNK_CHARS = 800
# UTF-32 comes first because its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def read_folder(folder: Path, chunk_chars: int | None = None) -> list[dict[str, Any]]:
    """The passages of every text and Markdown file under `folder`, with ids like `cards/fees.md#0`."""
    if not folder.is_dir():
        raise ValidationError(f"{folder} is not a folder")
    passages: list[dict[str, Any]] = []
    problems: list[str] = []
    for path in _files(folder, problems):
        source = unicodedata.normalize("NFC", path.relative_to(folder).as_posix())
        try:
            chunks = split(_read(path), chunk_chars or DEFAULT_CHUNK_CHARS)
        except OSError as error:
            problems.append(f"{path} cannot be read: {error.strerror}")
        except UnicodeError:
            problems.append(f"{path} is not text in a known encoding; save it as UTF-8 or move it away")
        else:
            passages += (
                {"id": f"{source}#{position}", "text": text, "metadata": {"source": source}}
                for position, text in enumerate(chunks)
            )
    if not passages and not problems:
        problems.append(f"{folder} has no text in files ending in {', '.join(_SUFFIXES)}")
    if problems:
        raise ValidationError(*problems)
    return passages


def _files(folder: Path, problems: list[str]) -> Iterator[Path]:
    """In name order, without hidden files and the lock files that editors leave."""

    def unreadable(error: OSError) -> None:
        problems.append(f"{error.filename} cannot be read: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=unreadable):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if name.lower().endswith(_SUFFIXES) and not name.startswith((".", "~$")):
                yield Path(parent, name)


def _read(path: Path) -> str:
    data = path.read_bytes()
    marked = next((encoding for mark, encoding in _MARKS if data.startswith(mark)), None)
    try:
        text = data.decode(marked or "utf-8")
    except UnicodeDecodeError:
        if marked or b"\0" in data:
            raise
        text = data.decode("cp1252")
        warnings.warn(f"{path} is not UTF-8 and was read as Windows-1252; save it as UTF-8", stacklevel=1)
    if "\0" in text:
        raise UnicodeError("binary data")
    text = text.replace("\N{NO-BREAK SPACE}", " ")  # Text pasted from a page may have no other spaces.
    # Blanks at the end of a line cannot be seen, but they would hide the break between two paragraphs.
    return unicodedata.normalize("NFC", "\n".join(line.rstrip() for line in text.splitlines()))
