"""OpenAI's chat completions, and the many servers that copy them."""

from __future__ import annotations

from agentic.engine.requests import AskModel, Message
from agentic.engine.values import Json, JsonObject, render
from agentic.models.draft import Draft
from agentic.models.remote import function
from agentic.models.sdk import SdkModel


class OpenAiModel(SdkModel):
    default_url = "https://api.openai.com/v1"
    url_variable = "OPENAI_BASE_URL"
    key_variable = "OPENAI_API_KEY"
    client_class = "AsyncOpenAI"
    path = "/chat/completions"

    def credentials(self, key: str) -> dict[str, str]:
        return {"Authorization": key and f"Bearer {key}"}

    def body(self, request: AskModel, stream: bool) -> JsonObject:
        # OpenAI's newer models refuse the older name, which is the only one that many other servers know.
        limit = "max_completion_tokens" if self.url == self.default_url else "max_tokens"
        body = self.options(
            model="model", temperature="temperature", max_tokens=limit, stop="stop", seed="seed"
        )
        body |= {"messages": [_message(message) for message in request.messages], "stream": stream}
        if stream:
            body["stream_options"] = {"include_usage": True}
        if request.tools:
            body["tools"] = [function(tool) for tool in request.tools]
        if request.output_schema is not None:
            schema = {"name": "reply", "schema": request.output_schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return body

    def read(self, value: JsonObject, draft: Draft) -> None:
        usage = value.get("usage") or {}
        draft.count(usage.get("prompt_tokens"), usage.get("completion_tokens"))
        if not value.get("choices"):
            return
        choice = value["choices"][0]
        whole = not choice.get("delta") and choice.get("message") is not None
        message = choice["message"] if whole else choice.get("delta") or {}
        draft.add_text(_text(message.get("content")) or message.get("refusal"))
        for call in message.get("tool_calls") or ():
            called = call.get("function") or {}
            if whole:
                draft.add_whole_call(call.get("id"), called.get("name"), called.get("arguments"))
            else:
                draft.add_call(call.get("index"), call.get("id"), called.get("name"), called.get("arguments"))
        draft.finished |= whole or bool(choice.get("finish_reason"))
        draft.cut |= choice.get("finish_reason") == "length"
        draft.filtered |= choice.get("finish_reason") == "content_filter"


def _message(message: Message) -> JsonObject:
    if message.answers is not None:
        return {"role": "tool", "tool_call_id": message.answers.id, "content": message.content}
    if not message.calls:
        return {"role": message.role, "content": message.content}
    calls = [
        {"id": c.id, "type": "function", "function": {"name": c.tool, "arguments": render(c.args or {})}}
        for c in message.calls
    ]
    return {"role": "assistant", "content": message.content or None, "tool_calls": calls}


def _text(content: Json) -> Json:
    """Some servers write the content as a list of parts."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return content
