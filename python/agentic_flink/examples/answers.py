"""What `rag` and `live_research` share: their models, and how they print an answer."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from typing import Any

from agentic.errors import AgenticError
from agentic_flink.embedding import EmbeddingSetup, djl_embedding
from agentic_flink.llm import ChatConnection, ChatSetup, langchain4j_ollama

EMBEDDINGS = djl_embedding("sentence-transformers/all-MiniLM-L6-v2"), EmbeddingSetup("minilm", 384)


def chat_model(args: argparse.Namespace) -> tuple[ChatConnection | None, ChatSetup | None]:
    return (
        (langchain4j_ollama(args.base_url), ChatSetup(args.model, temperature=0))
        if args.model
        else (None, None)
    )


def show(answer: dict[str, Any]) -> None:
    if "error" in answer:
        raise AgenticError(answer["error"])
    if "model_error" in answer:
        print(f"Answering with the passages: {answer['model_error']}", file=sys.stderr)
    print(f"Q: {answer['question']}")
    print("A:", answer["answer"].replace("\n\n", "\n").replace("\n", "\n   "))
    sources = (f"[{n}] {cited['source_id']}" for n, cited in enumerate(answer["citations"], start=1))
    print("Sources:", ", ".join(sources), end="\n\n", flush=True)


def run(main: Callable[[argparse.Namespace], None], parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", help="an Ollama model; without it the passages are the answer")
    parser.add_argument("--base-url", default="http://localhost:11434", help="where Ollama listens")
    try:
        main(parser.parse_args())
    except AgenticError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
