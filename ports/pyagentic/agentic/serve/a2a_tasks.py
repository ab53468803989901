"""Turns as A2A tasks. A context is a conversation, and the message that starts a task names its turn."""

from __future__ import annotations

import base64
import hashlib
import json
from dataclasses import dataclass
from typing import Any

from a2a.types import Artifact, Message, Part, Role, Task, TaskState, TaskStatus
from a2a.utils.errors import ContentTypeNotSupportedError, InvalidParamsError, TaskNotFoundError
from google.protobuf.json_format import MessageToDict, ParseDict

from agentic.engine.values import render
from agentic.serve.gate import Caller
from agentic.serve.history import Standing
from agentic.serve.service import Turn
from agentic.serve.wire import encode, well_formed, well_formed_json

STATES = {
    "running": TaskState.TASK_STATE_WORKING,
    "suspended": TaskState.TASK_STATE_INPUT_REQUIRED,
    "completed": TaskState.TASK_STATE_COMPLETED,
    "rejected": TaskState.TASK_STATE_REJECTED,
    "unverified": TaskState.TASK_STATE_FAILED,
    "failed": TaskState.TASK_STATE_FAILED,
}


@dataclass(frozen=True)
class TaskId:
    """Spells out both ids, so the log is the only task store and tasks outlive the server."""

    conversation_id: str
    turn_id: str

    @staticmethod
    def parse(text: str) -> TaskId:
        try:
            ids = json.loads(base64.urlsafe_b64decode(text + "=="))
        except (ValueError, RecursionError):
            ids = None
        if not (isinstance(ids, list) and [type(id_) for id_ in ids] == [str, str]):
            raise TaskNotFoundError
        return TaskId(*ids)

    def __str__(self) -> str:
        ids = encode([self.conversation_id, self.turn_id]).encode()
        return base64.urlsafe_b64encode(ids).decode().rstrip("=")

    @property
    def fields(self) -> dict[str, Any]:
        """How an A2A event or message names the task."""
        return {"task_id": str(self), "context_id": self.conversation_id}


def turn_of(message: Message, caller: Caller) -> Turn:
    """A message starts a turn; one that names a task is a signal for that task's turn."""
    kinds = [part.WhichOneof("content") for part in message.parts]
    if not kinds:
        raise InvalidParamsError("the message has no parts")
    if not set(kinds) <= {"text", "data"}:
        raise ContentTypeNotSupportedError("this agent takes text and data parts, not files")
    values = [_plain(part.data) if part.HasField("data") else part.text for part in message.parts]
    if message.task_id:
        return _signal(message, values)
    if not message.message_id:
        raise InvalidParamsError("the message has no messageId")
    text = "\n".join(map(render, values))
    # A message sent again must find its turn, although the sender never learnt the context.
    first = hashlib.sha256(encode([caller.principal, message.message_id, text]).encode())
    return {
        "conversation_id": message.context_id or f"a2a-{first.hexdigest()[:32]}",
        "turn_id": message.message_id,
        "text": text,
        "metadata": _plain(message.metadata),
    }


def _signal(message: Message, values: list[Any]) -> Turn:
    task = TaskId.parse(message.task_id)
    if message.context_id not in ("", task.conversation_id):
        raise InvalidParamsError("the task belongs to another context")
    signals = [value for value in values if isinstance(value, dict)]
    if len(signals) != 1:
        raise InvalidParamsError(
            "a message for a task answers its question, with one data part: the payload of an option. "
            "To say something new, send the contextId with no taskId"
        )
    return {"conversation_id": task.conversation_id, "turn_id": task.turn_id, "signal": signals[0]}


def _plain(value: Any) -> Any:
    """Protobuf has only doubles, and a `question` is an integer."""
    return json.loads(json.dumps(MessageToDict(value)), parse_float=_number)


def _number(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() and abs(number) <= 2**53 else number


def task_of(id_: TaskId, standing: Standing) -> Task:
    artifacts = [] if standing.reply is None else [reply_artifact(standing.reply)]
    status = TaskStatus(state=STATES[standing.status])
    if details := standing.question or standing.error:
        data = ParseDict({"data": well_formed_json(details)}, Part())
        parts = [Part(text=well_formed(details["message"])), data]
        message_id = hashlib.sha256(encode([str(id_), details]).encode()).hexdigest()[:32]
        status.message.CopyFrom(
            Message(message_id=message_id, role=Role.ROLE_AGENT, parts=parts, **id_.fields)
        )
    return Task(id=str(id_), context_id=id_.conversation_id, status=status, artifacts=artifacts)


def reply_artifact(text: str) -> Artifact:
    return Artifact(artifact_id="reply", name="reply", parts=[Part(text=well_formed(text))])
