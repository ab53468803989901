from __future__ import annotations

import random

import pytest

from agentic import load
from agentic.errors import ValidationError
from agentic.retrieval.chunker import split
from agentic.retrieval.folder import read_folder
from agentic_flink.ingest import chunk, recursive_chunker
from tests.knowledge.support import ask, retrieved

TEXT = "# Café\n\nThe fee is 3 €.\n\nIt is “waived” on Sundays."


def random_texts(count: int):
    draw = random.Random(5)
    pieces = ["word", "a", "é", "😀", " ", " ", ". ", "\n", "\n\n", "\n\n# ", "\r\n", "\t", "。", "x" * 30]
    for _ in range(count):
        limit = draw.randint(1, 60)
        yield "".join(draw.choices(pieces, k=draw.randint(0, 80))), limit, draw.randrange(limit)


def test_a_workflow_answers_from_a_folder_beside_it(deploy, tmp_path):
    (tmp_path / "kb" / "cards").mkdir(parents=True)
    (tmp_path / "kb" / "cards" / "fees.md").write_text(
        "Gold cards cost ninety.\n\nLost cards are replaced free."
    )
    (tmp_path / "kb" / "hours.txt").write_text("Branches open at nine.")
    (tmp_path / "kb" / "logo.png").write_bytes(b"\x89PNG\0")
    (tmp_path / "kb" / ".draft.md").write_text("lost lost lost")
    (tmp_path / "w.yaml").write_text("agent: {paths: {help: {}}}\nretrieval: {folder: kb, chunk_chars: 40}")
    runtime = deploy(load(tmp_path / "w.yaml"))
    assert retrieved(runtime, "lost cards") == ["cards/fees.md#1", "cards/fees.md#0", "hours.txt#0"]
    assert ask(runtime, "when do branches open")["reply"] == "[help] Branches open at nine."


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", " \t\n"])
def test_the_way_a_file_was_saved_changes_no_passage(tmp_path, encoding, line_end):
    (tmp_path / "a.MD").write_bytes(TEXT.replace("\n", line_end).encode(encoding))
    assert [passage["text"] for passage in read_folder(tmp_path)] == [TEXT]


def test_no_break_spaces_separate_words(tmp_path):
    (tmp_path / "a.txt").write_text("first\xa0second\xa0third", "utf-8")
    assert [passage["text"] for passage in read_folder(tmp_path, 9)] == ["first", "second", "third"]


def test_a_windows_code_page_is_read_with_a_warning(tmp_path):
    (tmp_path / "a.txt").write_bytes(TEXT.encode("cp1252"))
    with pytest.warns(UserWarning, match="a.txt is not UTF-8"):
        assert read_folder(tmp_path)[0]["text"] == TEXT


def test_every_unreadable_file_is_named(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"PK\x03\x04\0\0")
    (tmp_path / "b.md").symlink_to(tmp_path / "gone")
    with pytest.raises(ValidationError, match=r"a.txt is not text.*\n.*b.md cannot be read"):
        read_folder(tmp_path)


def test_a_folder_without_text_is_refused(tmp_path):
    (tmp_path / "manual.pdf").write_bytes(b"%PDF")
    with pytest.raises(ValidationError, match=r"has no text in files ending in \.md"):
        read_folder(tmp_path)


def test_chunks_keep_to_their_size_and_lose_no_text():
    for text, limit, overlap in random_texts(500):
        assert all(0 < len(passage) <= limit for passage in split(text, limit, overlap))
        assert "".join("".join(split(text, limit, 0)).split()) == "".join(text.split())


def test_both_engines_cut_the_same_chunks(jvm):
    for text, limit, overlap in random_texts(500):
        assert list(recursive_chunker(limit, overlap)._to_java().split(text)) == list(
            split(text, limit, overlap)
        )


def test_chunk_describes_each_piece():
    chunker = recursive_chunker(20)
    assert chunker.overlap == 2
    assert chunk(chunker, "doc", "First paragraph.\n\nSecond one.") == [
        {"id": "doc#0", "text": "First paragraph.", "source_id": "doc", "position": 0, "token_count": 4},
        {"id": "doc#1", "text": "Second one.", "source_id": "doc", "position": 1, "token_count": 3},
    ]
