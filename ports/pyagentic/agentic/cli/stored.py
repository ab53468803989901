"""Reaching a workflow's store without deploying it, so that looking at a conversation runs nothing."""

from __future__ import annotations

import argparse
import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Any

from agentic.cli.output import add_output_argument, tell
from agentic.errors import ValidationError
from agentic.stores import open_store
from agentic.stores.base import Store
from agentic.stores.settings import Settings, conversation_settings, sqlite_file
from agentic.workflow import load


def add_store_arguments(parser: argparse.ArgumentParser, *, conversation: bool) -> None:
    parser.add_argument(
        "file", nargs="?", metavar="FILE", help="the workflow, whose `stores` says where to look"
    )
    if conversation:
        parser.add_argument("conversation_id", nargs="?", metavar="CONVERSATION", help="its id")
    parser.add_argument(
        "--store-dir", metavar="DIR", help="the folder of a SQLite store; FILE is then optional"
    )
    add_output_argument(parser)


def conversation_of(args: argparse.Namespace) -> str | None:
    """A lone argument is the conversation, unless it is named like a workflow or must name the store."""
    lone = args.file is not None and args.conversation_id is None
    names_store = lone and args.store_dir is None and os.path.exists(args.file)
    if lone and not names_store and not args.file.lower().endswith((".yaml", ".yml", ".json")):
        args.file, args.conversation_id = None, args.file
    return None if args.conversation_id is None else str(args.conversation_id)


@contextlib.contextmanager
def open_stored(args: argparse.Namespace) -> Iterator[Store]:
    if args.file is not None and os.path.isdir(args.file):
        raise ValidationError(f"{args.file} is a folder; name a store as --store-dir {args.file}")
    settings = require_store({} if args.file is None else load(args.file).document, args.store_dir)
    with contextlib.closing(open_store({**settings, "on_unavailable": "fail"}, tell)) as store:
        yield store


def require_store(document: Mapping[str, Any], store_dir: str | None) -> Settings:
    """Refuse a store that could hold nothing, rather than make it and report it as empty."""
    settings = conversation_settings(document, store_dir and os.path.expanduser(store_dir))
    if settings["kind"] not in ("sqlite", "postgres"):
        raise ValidationError(
            "no store to look in: give --store-dir DIR, or a workflow whose stores.conversation is sqlite "
            "or postgres. Conversations in memory end with their process."
        )
    if settings["kind"] == "sqlite" and not os.path.isfile(file := sqlite_file(settings)):
        raise ValidationError(f"there is no store at {file}; a turn run with this store creates it")
    return settings


def no_such_conversation(conversation_id: str) -> ValidationError:
    return ValidationError(
        f"the store has no conversation {conversation_id!r}; `agentic log` with none lists them"
    )
