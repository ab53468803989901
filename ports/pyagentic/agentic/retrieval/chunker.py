"""The rule that cuts a document into passages. `Chunker.java` is its twin; both pass the same vectors."""

from __future__ import annotations

from collections.abc import Iterator

_BLANKS = " \t\n\f\v"
# Where a passage may end, best first, as (mark, how much of the mark stays with the passage).
_PARAGRAPH_ENDS = ((("\n\n#", 0),), (("\n\n", 0),))
_OTHER_ENDS = (
    ((". ", 1), ("? ", 1), ("! ", 1), (".\n", 1), ("?\n", 1), ("!\n", 1), ("。", 1)),
    (("\n", 0),),
    ((" ", 0), ("\t", 0)),
)


def split(text: str, max_chars: int, overlap: int | None = None) -> Iterator[str]:
    """Yield passages of at most `max_chars` code points.

    A passage that ends inside a paragraph shares up to `overlap` characters, by default a tenth of
    `max_chars`, with the next one.
    """
    overlap = max_chars // 10 if overlap is None else overlap
    text = text.replace("\r\n", "\n").replace("\r", "\n").strip(_BLANKS)
    # An early cut would leave a scrap, and one inside the overlap would make no progress.
    shortest = max(max_chars // 4, overlap + 1)
    start = 0
    while len(text) - start > max_chars:
        earliest, latest = start + shortest, start + max_chars
        paragraph_end = _last_end(text, _PARAGRAPH_ENDS, earliest, latest)
        end = paragraph_end or _last_end(text, _OTHER_ENDS, earliest, latest) or latest
        yield text[start:end].rstrip(_BLANKS)
        start = paragraph_end or _word_start(text, end - overlap, end)
        while text[start] in _BLANKS:
            start += 1
    if text:
        yield text[start:]


def _last_end(text: str, ranks: tuple[tuple[tuple[str, int], ...], ...], earliest: int, latest: int) -> int:
    """The last end of the best rank that has one from `earliest` to `latest`, or 0."""
    for marks in ranks:
        ends = [
            found + kept
            for mark, kept in marks
            if (found := text.rfind(mark, earliest - kept, latest - kept + len(mark))) >= 0
        ]
        if ends:
            return max(ends)
    return 0


def _word_start(text: str, earliest: int, end: int) -> int:
    """Where the first whole word from `earliest` starts; `earliest` itself in text without spaces."""
    for at in range(earliest, end + 2):
        if text[at - 1] in _BLANKS:
            return at
    return earliest
