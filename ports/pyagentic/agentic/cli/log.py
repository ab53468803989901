"""`agentic log`: a conversation's events, or with none named, the conversations."""

from __future__ import annotations

import argparse
import time
from collections.abc import Iterator, Mapping
from typing import Any

from agentic.cli import OK, stored
from agentic.cli.output import Output, compact
from agentic.stores.base import Store

_PAGE = 1000
# What a readable line leaves out, because the lines around it say the same.
_REPEATED = {
    "turn_received": ("turn_id",),
    "memory_written": ("messages",),
    "reply_drafted": ("reply",),
    "tool_called": ("args",),
    "tool_failed": ("args",),
    "llm_called": ("tool", "args"),
    "turn_suspended": ("options",),
}


def configure(parser: argparse.ArgumentParser) -> None:
    stored.add_store_arguments(parser, conversation=True)


def run(args: argparse.Namespace) -> int:
    output, conversation_id = Output(args), stored.conversation_of(args)
    with stored.open_stored(args) as store:
        if conversation_id is None:
            _list(store, output)
        else:
            _timeline(store, conversation_id, output)
    return OK


def _list(store: Store, output: Output) -> None:
    page = store.conversations(_PAGE, None)
    while page:
        for conversation_id in page:
            output.show({"conversation_id": conversation_id}, [conversation_id])
        page = store.conversations(_PAGE, page[-1])


def _timeline(store: Store, conversation_id: str, output: Output) -> None:
    segments, shown_turn = store.segments(conversation_id), None
    if not segments:
        raise stored.no_such_conversation(conversation_id)
    for segment in segments:
        for event in segment.events:
            heading = (
                []
                if segment.turn_id == shown_turn
                else [f"turn {segment.turn_id}, {_when(event, '%Y-%m-%d %Z')}"]
            )
            output.show({**event, "turn_id": segment.turn_id}, [*heading, _line(event)])
            shown_turn = segment.turn_id


def _line(event: Mapping[str, Any]) -> str:
    clock = f"{_when(event, '%H:%M:%S')}.{event['timestamp'] % 1000:03}"
    return f"{event['sequence']:>5}  {clock}  {event['type']:<20} {' '.join(_details(event))}".rstrip()


def _details(event: Mapping[str, Any]) -> Iterator[str]:
    for name, value in event["payload"].items():
        if name not in _REPEATED.get(event["type"], ()) and value != {}:
            yield f"{name}={compact(value)}"


def _when(event: Mapping[str, Any], layout: str) -> str:
    return time.strftime(layout, time.localtime(event["timestamp"] // 1000))
