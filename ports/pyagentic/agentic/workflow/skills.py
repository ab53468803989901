"""Skills kept in folders: a `SKILL.md` of YAML front matter and, below it, the prompt."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import Any

from agentic.errors import ValidationError
from agentic.workflow import files
from agentic.workflow.plain import plain_copy
from agentic.workflow.problems import Problems
from agentic.workflow.shape import well_shaped

Skill = dict[str, Any]

SKILL_FILE = "SKILL.md"
_FRONT_MATTER = re.compile(r"(\s*---[ \t]*\n.*?)^---[ \t]*$", re.S | re.M)


def inline_skills(document: dict[str, Any], absolute: Callable[[str], str], problems: Problems) -> None:
    """Replace each entry that has a `path` with the skills found there."""
    written, more = document.get("skills", []), []
    for at, entry in enumerate(written):
        key = ("skills", at)
        if "path" in entry:
            try:
                # Further skills go last, so that every written entry keeps the index that has its line.
                written[at], *others = _expand(entry, absolute(entry["path"]))
                more += others
            except ValidationError as error:
                problems.add_all((*key, "path"), error.problems)
        elif "name" not in entry and not problems.has((*key, "path")):
            problems.add((*key, "name"), "a skill needs a name, or the path of its folder")
    written += more


def _expand(entry: Skill, path: str) -> list[Skill]:
    overrides = {name: value for name, value in entry.items() if name != "path"}
    found = _skill_files(path)
    if len(found) > 1 and overrides.keys() & {"name", "prompt", "description"}:
        raise ValidationError(f"{path} holds {len(found)} skills, which cannot share a name or a prompt")
    skills, faults = [], []
    for file in found:
        try:
            skills.append({**_read(file), **overrides})
        except ValidationError as error:
            faults += error.problems
    if faults:
        raise ValidationError(*faults)
    return skills


def _skill_files(path: str) -> list[str]:
    for file in (path, os.path.join(path, SKILL_FILE)):
        if os.path.isfile(file):
            return [file]
    try:
        candidates = [os.path.join(path, name, SKILL_FILE) for name in sorted(os.listdir(path))]
    except (OSError, ValueError) as error:
        raise files.cannot_read(path, error) from None
    if found := list(filter(os.path.isfile, candidates)):
        return found
    raise ValidationError(f"there is no {SKILL_FILE} in {path} or in the folders directly under it")


def _read(file: str) -> Skill:
    text = files.read_text(file)
    front = _FRONT_MATTER.match(text)
    if not text.strip():
        raise ValidationError(f"{file}:1: the file is empty")
    if front is None and text.lstrip().startswith("---"):
        raise ValidationError(f"{file}:1: the front matter is not closed; end it with a line of ---")
    problems = Problems(files.parse(front[1] if front else "", file), file)
    header = plain_copy(problems.tree.root or {}, problems)
    if not isinstance(header, dict):
        raise ValidationError(f"{file}:1: the front matter must be a mapping, such as name: refunds")
    # Other programs read these files too, so keys that are theirs (license, version) are left alone.
    skill = {name: header[name] for name in ("name", "description", "tools", "facts") if name in header}
    skill.setdefault("name", os.path.basename(os.path.dirname(file)))
    skill["prompt"] = text[front.end() if front else 0 :].strip()
    skill = well_shaped(skill, problems, "skill")
    problems.raise_any()
    return skill
