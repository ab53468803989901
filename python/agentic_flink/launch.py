"""`bootstrap()`: the runtime that the environment asks for."""

from __future__ import annotations

import os
import re
from typing import Any

from agentic.errors import ValidationError
from agentic.runtime import Runtime, get_runtime
from agentic.workflow.files import read_text
from agentic.workflow.problems import suggestion

_VARIABLE = "AGENTIC_FLINK_MODE"
_MODES = ("inproc", "embedded", "session")
_ASSIGNMENT = re.compile(
    r"""(?:export\s+)?(?P<name>[A-Za-z_]\w*)\s*=\s*(?:"(?P<a>[^"]*)"|'(?P<b>[^']*)'|(?P<c>(?!["']).*?))(?:\s+\#.*)?"""
)


def bootstrap(
    *, mode: str | None = None, dotenv_path: str | os.PathLike[str] | None = None, **options: Any
) -> Runtime:
    """A runtime for `mode`, or else AGENTIC_FLINK_MODE: `inproc` (the default), `embedded` or `session`.

    The variables in `dotenv_path` are set first, except those that are set already.
    """
    if dotenv_path is not None:
        for name, value in _read_dotenv(os.fspath(dotenv_path)).items():
            os.environ.setdefault(name, value)
    source, chosen = ("mode", mode) if mode else (_VARIABLE, os.environ.get(_VARIABLE) or "inproc")
    match str(chosen).strip().lower():
        case "inproc":
            return get_runtime("local-jvm", **options)
        case "embedded":
            return get_runtime("flink-jvm", **options)
        case "session":
            from agentic_flink.cluster import SessionRuntime

            return SessionRuntime(**options)
    raise ValidationError(f"{source}: there is no mode {chosen!r}{suggestion(str(chosen), _MODES, 'modes')}")


def _read_dotenv(path: str) -> dict[str, str]:
    variables = {}
    for number, line in enumerate(map(str.strip, read_text(path).split("\n")), 1):
        if line and not line.startswith("#"):
            if (
                match := _ASSIGNMENT.fullmatch(line)
            ) is None:  # The line is not quoted: it may hold a secret.
                raise ValidationError(f"{path}:{number}: expected NAME=VALUE")
            variables[match["name"]] = match["a"] or match["b"] or match["c"] or ""
    return variables
