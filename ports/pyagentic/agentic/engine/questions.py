"""What a suspended turn asks of a person, and which signals answer it."""

from __future__ import annotations

from agentic.engine.run import Suspension
from agentic.engine.values import JsonObject, render

_RESOLUTIONS = ("applied", "failed", "not_applied")
_APPROVE_OR_DENY = (("Approve", {"approved": True}), ("Deny", {"approved": False}))
_RETRY_OR_END = (("Try again", {"resolution": "retry"}), ("End the turn", {"resolution": "failed"}))
_RESTORE = "Deploy a workflow that can finish the turn and try again, or end it."


def gate(path: str, until: str, text: str) -> Suspension:
    message = f"Path '{path}' waits for {until} before it handles this turn."
    return _question({"until": until, "path": path, "text": text}, message, *_APPROVE_OR_DENY)


def approval(tool: str, index: int, args: JsonObject) -> Suspension:
    about = {"until": "tool_approval", "tool": tool, "index": index, "args": args}
    return _question(about, f"The call to '{tool}' needs approval.", *_APPROVE_OR_DENY)


def unknown_outcome(intent: JsonObject, unknown: JsonObject) -> Suspension:
    about = {"until": "unknown_outcome"}
    about.update((key, intent[key]) for key in ("tool", "index", "args", "idempotency_key"))
    about["running_until_ms"] = unknown["running_until_ms"]
    return _question(
        about,
        f"The call to '{intent['tool']}' may or may not have taken effect: {unknown['reason']}. "
        "It could be running until running_until_ms. After that, look up its idempotency key where it "
        "was sent, and say what happened.",
        ("It took effect", {"resolution": "applied", "result": None}),
        ("It did not: call again", {"resolution": "not_applied"}),
        ("Treat it as failed", {"resolution": "failed"}),
    )


def mismatch(index: int, recorded: JsonObject, wanted: JsonObject | None) -> Suspension:
    """`recorded` and `wanted` have `tool` and `args`. Nothing is wanted if the call is no longer made."""
    recorded = {"tool": recorded["tool"], "args": recorded["args"]}
    about = {"until": "mismatch", "index": index, **recorded, "recorded": recorded, "wanted": wanted}
    now = "does not make it" if wanted is None else f"asks for {_describe(wanted)}"
    message = f"Call {index} of this turn is {_describe(recorded)}, but the workflow now {now}. {_RESTORE}"
    return _question(about, message, *_RETRY_OR_END)


def path_gone(path: str) -> Suspension:
    message = f"This turn was routed to path '{path}', which the workflow no longer has. {_RESTORE}"
    about = {"until": "mismatch", "recorded": {"path": path}, "wanted": None}
    return _question(about, message, *_RETRY_OR_END)


def numbered(suspension: Suspension, question: int) -> JsonObject:
    """The payload of `turn_suspended`, with options that answer this question and no later one."""
    options = [
        {"label": option["label"], "payload": {**option["payload"], "question": question}}
        for option in suspension.payload["options"]
    ]
    return {**suspension.payload, "options": options}


def fault(question: JsonObject, signal: JsonObject) -> str | None:
    """Why `signal` is no answer to the `turn_suspended` payload `question`, or None."""
    if "path" in question:
        return None if isinstance(signal.get("approved", True), bool) else "approved must be true or false"
    if question["until"] == "tool_approval" and not isinstance(signal.get("approved"), bool):
        return f"the call to '{question['tool']}' waits for a signal with approved: true or false"
    if question["until"] == "unknown_outcome" and signal.get("resolution") not in _RESOLUTIONS:
        return (
            f"the call to '{question['tool']}' waits for a signal with "
            "resolution: applied (and its result), failed or not_applied"
        )
    return None


def resumed(question: JsonObject, signal: JsonObject, sender: JsonObject) -> JsonObject:
    """The payload of `turn_resumed`."""
    payload = {"signal": signal, **signed_by(sender)}
    if "path" not in question and question["until"] == "tool_approval":
        payload["approval"] = {
            "tool": question["tool"],
            "index": question["index"],
            "approved": signal["approved"],
        }
    return payload


def signed_by(sender: JsonObject) -> JsonObject:
    signature = {"signal_sender": sender["user_id"]}
    if "principal" in sender:
        signature["signal_principal"] = sender["principal"]
    return signature


def _question(about: JsonObject, message: str, *options: tuple[str, JsonObject]) -> Suspension:
    offered = [{"label": label, "payload": payload} for label, payload in options]
    return Suspension({**about, "message": message, "options": offered})


def _describe(call: JsonObject) -> str:
    return f"'{call['tool']}' with {render(call['args'])}"
