"""JSON-RPC 2.0 at `/rpc`: list the agent's skills, and invoke one."""

from __future__ import annotations

import asyncio
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from agentic.engine.schemas import Schema
from agentic.runtime.contract import Result
from agentic.serve.gate import Caller
from agentic.serve.outline import skills_of
from agentic.serve.service import Service
from agentic.serve.wire import Refusal, decode, json_response
from agentic.turn import new_id

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
UNKNOWN_METHOD = -32601
INVALID_PARAMS = -32602
UNAUTHORIZED = -32005
UNKNOWN_SKILL = -32001
FAILED = -32000

_CODES = {"validation": INVALID_PARAMS, "policy": UNAUTHORIZED}
_MAX_BATCH = 100

_ID = {"type": "string", "minLength": 1}
_INPUT = {
    "type": "object",
    "properties": {"text": {"type": "string", "description": "What to ask of the skill."}},
    "required": ["text"],
    "additionalProperties": False,
}
_INVOKE = {"skill_id": _ID, "input": _INPUT, "conversation_id": _ID, "turn_id": _ID, "trace_id": _ID}


class _RpcError(Exception):
    def __init__(self, code: int, message: str, data: object = None) -> None:
        super().__init__(message)
        self.error = {"code": code, "message": message, **({} if data is None else {"data": data})}


class Skills:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._skills = {id_: skill for id_, skill in skills_of(service.plan).items() if skill.invocable}
        self._params = Schema({"type": "object", "properties": _INVOKE, "required": ["skill_id", "input"]})

    async def endpoint(self, request: Request) -> Response:
        caller = Caller.of(request)
        try:
            body = decode(await request.body())
        except Refusal as refusal:
            return json_response(_failure(None, _RpcError(PARSE_ERROR, refusal.message)), 400)
        if isinstance(body, list) and 0 < len(body) <= _MAX_BATCH:
            answers = list(filter(None, await asyncio.gather(*(self._answer(caller, call) for call in body))))
            return json_response(answers) if answers else Response(status_code=204)
        if (answer := await self._answer(caller, body)) is None:
            return Response(status_code=204)
        return json_response(answer, 400 if answer.get("error", {}).get("code") == INVALID_REQUEST else 200)

    async def _answer(self, caller: Caller, call: Any) -> dict[str, Any] | None:
        if not _is_request(call):
            expected = f'an object with "jsonrpc": "2.0", id and method, or a list of up to {_MAX_BATCH}'
            return _failure(None, _RpcError(INVALID_REQUEST, f"expected {expected}"))
        try:
            result = await self._call(caller, call["method"], call.get("params", {}))
            answer = {"jsonrpc": "2.0", "id": call.get("id"), "result": result}
        except Refusal as refusal:
            answer = _failure(call.get("id"), _refused(refusal))
        except _RpcError as error:
            answer = _failure(call.get("id"), error)
        return answer if "id" in call else None

    async def _call(self, caller: Caller, method: str, params: Any) -> object:
        if method == "skills.list":
            return {"skills": self._listed()}
        if method == "skills.invoke":
            return await self._invoke(caller, params)
        raise _RpcError(UNKNOWN_METHOD, f"no method {method[:80]!r}; use skills.list or skills.invoke")

    def _listed(self) -> list[dict[str, Any]]:
        return [
            {"id": s.id, "kind": s.kind, "description": s.description, "path": s.path, "input_schema": _INPUT}
            for s in self._skills.values()
        ]

    async def _invoke(self, caller: Caller, params: Any) -> Result:
        self._check(params)
        turn = {
            "conversation_id": params.get("conversation_id") or new_id("c"),
            "turn_id": params.get("turn_id") or new_id("t"),
            "text": params["input"]["text"],
            "metadata": {"trace_id": params["trace_id"]} if "trace_id" in params else {},
        }
        result = await self._service.submit(caller, turn, self._skills[params["skill_id"]].path)
        if error := result["error"]:
            raise _RpcError(_CODES.get(error["class"], FAILED), error["message"], result)
        return result

    def _check(self, params: Any) -> None:
        skill_id = params.get("skill_id") if isinstance(params, dict) else None
        if isinstance(skill_id, str) and skill_id not in self._skills:
            raise _RpcError(UNKNOWN_SKILL, f"no skill {skill_id[:80]!r}; there are {', '.join(self._skills)}")
        if fault := self._params.fault(params):
            raise _RpcError(INVALID_PARAMS, f"params: {fault}")
        if unknown := [name for name in params if name not in _INVOKE]:
            raise _RpcError(INVALID_PARAMS, f"unknown param {unknown[0][:80]!r}; use {', '.join(_INVOKE)}")
        if "turn_id" in params and "conversation_id" not in params:
            raise _RpcError(INVALID_PARAMS, "a turn_id needs its conversation_id")


def refusal_response(refusal: Refusal) -> Response:
    """For a request that the gate turns away, before its id is known."""
    return json_response(_failure(None, _refused(refusal)), refusal.status, refusal.headers)


def _is_request(call: Any) -> bool:
    return (
        isinstance(call, dict)
        and call.get("jsonrpc") == "2.0"
        and isinstance(call.get("method"), str)
        and type(call.get("id")) in (str, int, float, type(None))
    )


def _refused(refusal: Refusal) -> _RpcError:
    return _RpcError(_CODES.get(refusal.error_class, FAILED), refusal.message, refusal.body)


def _failure(id_: object, error: _RpcError) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": id_, "error": error.error}
