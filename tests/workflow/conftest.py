from pathlib import Path

import pytest

from agentic import load
from agentic.errors import ValidationError


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Loads text as the file `flow.yaml` of the working directory."""
    monkeypatch.chdir(tmp_path)

    def read(text, **arguments):
        Path("flow.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load("flow.yaml", **arguments)

    return read


@pytest.fixture
def problems(read):
    def problems(text, **arguments):
        with pytest.raises(ValidationError) as raised:
            read(text, **arguments)
        return raised.value.problems

    return problems
