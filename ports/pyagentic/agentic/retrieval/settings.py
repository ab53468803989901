"""What a workflow asks of retrieval, and what of it the `local` runtime cannot do."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

Settings = Mapping[str, Any]

_PROVIDERS = ("hashing", "openai", "ollama")
_GRAPH = ("m", "ef_construction", "ef_search")
_STORE_KEYS = {
    "memory": (),
    "hnsw": _GRAPH,
    "pgvector": ("url", "jdbc_url", "user", "password", "schema", "corpus", *_GRAPH),
}
_ON_THE_JVM = "runs models in the JVM: use local-jvm or flink-jvm"


def embeddings(document: Settings) -> dict[str, Any]:
    """The `embeddings` block, with what `retrieval` may say in its place."""
    retrieval = document.get("retrieval", {})
    dim = {"dim": retrieval["dim"]} if "dim" in retrieval else {}
    return {"provider": retrieval.get("embedder", "hashing"), **dim, **document.get("embeddings", {})}


def vector_store(document: Settings) -> dict[str, Any]:
    return {"kind": "memory", **document.get("retrieval", {}).get("vector_store", {})}


def refusals(document: Settings, jvm: bool = False) -> list[str]:
    """Each setting that a runtime without or with a JVM cannot honour, as `key (why)`."""
    return [*_model_refusals(document, jvm), *_store_refusals(vector_store(document), jvm)]


def _model_refusals(document: Settings, jvm: bool) -> Iterator[str]:
    rails = enumerate(document.get("guardrails", ()))
    classifying = {f"guardrails[{rail.get('name', at)}]": rail for at, rail in rails}
    classifying["agent.router"] = document.get("agent", {}).get("router", {})
    choices: list[tuple[str, str, tuple[str, ...]]] = [
        (f"{key}.classifier", block.get("classifier", "djl" if "model" in block else "lexicon"), ("lexicon",))
        for key, block in classifying.items()
        if block.get("kind") == "classifier"
    ]
    choices.append(("embeddings.provider", embeddings(document)["provider"], _PROVIDERS))
    for key, chosen, offered in choices:
        if chosen == "djl" and not jvm:
            yield f"{key} (djl {_ON_THE_JVM})"
        elif chosen not in (*offered, "djl"):
            yield f"{key} ({chosen} is not offered; use {', '.join(offered)} or djl)"


def _store_refusals(store: Settings, jvm: bool) -> Iterator[str]:
    kind = store["kind"]
    if kind not in _STORE_KEYS:
        yield f"retrieval.vector_store (kind={kind} is not offered; use {', '.join(_STORE_KEYS)})"
        return
    for key in store:
        if key == "alpha" and kind == "hnsw":
            yield from () if jvm else ["retrieval.vector_store.alpha (only the JVM's graph has it)"]
        elif key not in ("kind", *_STORE_KEYS[kind]) and not key.startswith("x-"):
            yield f"retrieval.vector_store.{key} (kind={kind} does not read it)"
