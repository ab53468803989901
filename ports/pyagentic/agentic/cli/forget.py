"""`agentic forget`: erase a conversation, with those of its sub-agents."""

from __future__ import annotations

import argparse

from agentic.cli import OK, stored
from agentic.cli.output import Output
from agentic.errors import ValidationError


def configure(parser: argparse.ArgumentParser) -> None:
    stored.add_store_arguments(parser, conversation=True)


def run(args: argparse.Namespace) -> int:
    if (conversation_id := stored.conversation_of(args)) is None:
        raise ValidationError("name the conversation: agentic forget [FILE] CONVERSATION")
    with stored.open_stored(args) as store:
        # A mistyped id must not look like an erasure.
        if store.load(conversation_id, None)[0].snapshot is None:
            raise stored.no_such_conversation(conversation_id)
        store.forget(conversation_id)
    Output(args).show({"conversation_id": conversation_id, "forgotten": True}, [f"forgot {conversation_id}"])
    return OK
