"""`agentic validate`: every problem of each file, without running anything."""

from __future__ import annotations

import argparse

from agentic.cli import BAD_INPUT, OK, common
from agentic.cli.output import Output, add_output_argument, tell
from agentic.errors import CapabilityError, ValidationError
from agentic.runtime import get_runtime
from agentic.runtime.base import BaseRuntime
from agentic.workflow import AgentSpec, load


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a workflow, in YAML or JSON")
    parser.add_argument("--runtime", help="also list what this runtime would refuse")
    parser.add_argument("--tools", metavar="MODULE.py", help="the functions of the `kind: function` tools")
    add_output_argument(parser)


def run(args: argparse.Namespace) -> int:
    output, status = Output(args), OK
    tools = None if args.tools is None else common.load_tools(args.tools)
    for file in args.files:
        try:
            spec = load(file, tools)
            problems, notes = _refusals(file, spec, args.runtime), spec.notes
        except ValidationError as error:
            problems, notes = error.problems, []
        for message in (*problems, *(f"note: {note}" for note in notes)):
            tell(message)
        if problems:
            status = BAD_INPUT
        if not problems or args.json:
            report = {"file": file, "valid": not problems, "problems": problems, "notes": notes}
            output.show(report, [f"{file}: valid"])
    return status


def _refusals(file: str, spec: AgentSpec, name: str | None) -> list[str]:
    if name is None:
        return []
    with get_runtime(name) as runtime:
        try:
            # Deploying would reach stores and servers, which a built-in runtime can judge a workflow without.
            runtime._check(spec) if isinstance(runtime, BaseRuntime) else runtime.deploy(spec)
        except CapabilityError as error:
            return [f"{file}: {error}"]
        except ValidationError as error:
            return [f"{file}: {problem}" for problem in error.problems]
    return []
