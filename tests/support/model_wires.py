"""How each provider writes a reply, whole and streamed. `model_server` serves these."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Call:
    """A tool call. `args` that are a string go out as they are, so they can be cut-off JSON."""

    tool: str
    args: Any = field(default_factory=dict)
    id: str | None = None

    @property
    def args_text(self) -> str:
        return self.args if isinstance(self.args, str) else json.dumps(self.args)


@dataclass(frozen=True)
class Say:
    """A well-formed reply. A list as `text` gives the pieces in which it is streamed."""

    text: str | Sequence[str] = ""
    calls: Sequence[Call] = ()
    usage: tuple[int, int] = (11, 7)
    cut: bool = False  # stopped by the token limit
    filtered: bool = False  # stopped for its content, which Ollama never does
    gate: threading.Event | None = None  # held until set: a stream after its first piece, else all of it

    @property
    def pieces(self) -> list[str]:
        return [piece for piece in ([self.text] if isinstance(self.text, str) else self.text) if piece]

    @property
    def numbered_calls(self) -> list[tuple[int, str, Call]]:
        return [(index, call.id or f"call_{index}", call) for index, call in enumerate(self.calls)]


def sse(data: Any, event: str | None = None) -> str:
    text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
    return (f"event: {event}\n" if event else "") + f"data: {text}\n\n"


def _halves(text: str) -> list[str]:
    return [text[: len(text) // 2], text[len(text) // 2 :]]


class OpenAi:
    stream_type = "text/event-stream"

    def whole(self, say: Say) -> dict[str, Any]:
        message: dict[str, Any] = {"role": "assistant", "content": "".join(say.pieces) or None}
        if say.calls:
            message["tool_calls"] = [
                {"id": id_, "type": "function", "function": {"name": call.tool, "arguments": call.args_text}}
                for _, id_, call in say.numbered_calls
            ]
        choice = {"index": 0, "message": message, "finish_reason": self._finish(say)}
        return {"id": "r1", "object": "chat.completion", "choices": [choice], "usage": self._usage(say)}

    def stream(self, say: Say) -> Iterator[str]:
        for piece in say.pieces:
            yield self.chunk({"content": piece})
        for index, id_, call in say.numbered_calls:
            opening = {"index": index, "id": id_, "type": "function", "function": {"name": call.tool}}
            yield self.chunk({"tool_calls": [opening]})
            for half in _halves(call.args_text):
                yield self.chunk({"tool_calls": [{"index": index, "function": {"arguments": half}}]})
        yield self.chunk({}, self._finish(say))
        yield sse({"choices": [], "usage": self._usage(say)})
        yield sse("[DONE]")

    def error(self, message: str, code: str | None) -> dict[str, Any]:
        return {"error": {"message": message, "type": code or "error", "code": code}}

    @staticmethod
    def chunk(delta: dict[str, Any], finish_reason: str | None = None) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return sse({"id": "r1", "object": "chat.completion.chunk", "choices": [choice]})

    def _finish(self, say: Say) -> str:
        if say.filtered:
            return "content_filter"
        return "length" if say.cut else "tool_calls" if say.calls else "stop"

    def _usage(self, say: Say) -> dict[str, int]:
        sent, received = say.usage
        return {"prompt_tokens": sent, "completion_tokens": received, "total_tokens": sent + received}


class Anthropic:
    stream_type = "text/event-stream"

    def whole(self, say: Say) -> dict[str, Any]:
        content: list[dict[str, Any]] = [{"type": "text", "text": "".join(say.pieces)}] if say.pieces else []
        for _, id_, call in say.numbered_calls:
            content.append({"type": "tool_use", "id": id_, "name": call.tool, "input": call.args})
        return self._message(content, self._stop(say), *say.usage)

    def stream(self, say: Say) -> Iterator[str]:
        opening = self._event("message_start", message=self._message([], None, say.usage[0], 1))
        blocks: list[tuple[dict[str, Any], list[dict[str, Any]]]] = []
        if say.pieces:
            blocks.append(
                ({"type": "text", "text": ""}, [{"type": "text_delta", "text": p} for p in say.pieces])
            )
        for _, id_, call in say.numbered_calls:
            deltas = [{"type": "input_json_delta", "partial_json": half} for half in _halves(call.args_text)]
            blocks.append(({"type": "tool_use", "id": id_, "name": call.tool, "input": {}}, deltas))
        for index, (block, deltas) in enumerate(blocks):
            opening += self._event("content_block_start", index=index, content_block=block)
            for delta in deltas:
                yield opening + self._event("content_block_delta", index=index, delta=delta)
                opening = ""
            yield self._event("content_block_stop", index=index)
        ending = {"delta": {"stop_reason": self._stop(say)}, "usage": {"output_tokens": say.usage[1]}}
        yield opening + self._event("ping") + self._event("message_delta", **ending)
        yield self._event("message_stop")

    def error(self, message: str, code: str | None) -> dict[str, Any]:
        return {"type": "error", "error": {"type": code or "api_error", "message": message}}

    def _event(self, kind: str, **fields: Any) -> str:
        return sse({"type": kind, **fields}, kind)

    def _message(self, content: Any, stop: str | None, sent: int, received: int) -> dict[str, Any]:
        usage = {"input_tokens": sent, "output_tokens": received}
        identity = {"id": "m1", "type": "message", "role": "assistant", "model": "scripted"}
        return {**identity, "content": content, "stop_reason": stop, "usage": usage}

    def _stop(self, say: Say) -> str:
        if say.filtered:
            return "refusal"
        return "max_tokens" if say.cut else "tool_use" if say.calls else "end_turn"


class Ollama:
    stream_type = "application/x-ndjson"

    def whole(self, say: Say) -> dict[str, Any]:
        return {**self._part("".join(say.pieces), say.calls), **self._done(say)}

    def stream(self, say: Say) -> Iterator[str]:
        parts = [self._part(piece, ()) for piece in say.pieces]
        parts += [self._part("", [call]) for call in say.calls]
        for part in [*parts, {**self._part("", ()), **self._done(say)}]:
            yield json.dumps(part, ensure_ascii=False) + "\n"

    def error(self, message: str, code: str | None) -> dict[str, Any]:
        return {"error": message}

    def _part(self, text: str, calls: Sequence[Call]) -> dict[str, Any]:
        message: dict[str, Any] = {"role": "assistant", "content": text}
        if calls:
            message["tool_calls"] = [{"function": {"name": c.tool, "arguments": c.args}} for c in calls]
        return {"model": "scripted", "message": message, "done": False}

    def _done(self, say: Say) -> dict[str, Any]:
        reason = "length" if say.cut else "stop"
        counts = {"prompt_eval_count": say.usage[0], "eval_count": say.usage[1]}
        return {"done": True, "done_reason": reason, **counts}


WIRES: dict[str, OpenAi | Anthropic | Ollama] = {
    "openai": OpenAi(),
    "anthropic": Anthropic(),
    "ollama": Ollama(),
}
