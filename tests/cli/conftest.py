import json
import sys
from typing import NamedTuple

import pytest

from agentic.cli import main
from tests.support.services import ROOT


class Done(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def values(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def agentic(capsys, tmp_path, monkeypatch):
    """Runs the command in this process, in a folder that has the examples."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", list(sys.path))
    for example in (ROOT / "examples").iterdir():
        (tmp_path / example.name).symlink_to(example)

    def agentic(*argv):
        try:
            status = main([str(argument) for argument in argv])
        except SystemExit as stop:
            status = stop.code
        return Done(status, *capsys.readouterr())

    return agentic
