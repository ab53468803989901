"""JSON-RPC 2.0 at `/rpc`: list the agent's skills, and invoke one."""

from __future__ import annotations

import asyncio
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from agentic.engine.schemas import Schema
from agentic.runtime.contract import Result
from agentic.serve.gate import Caller
from agentic.serve.jsonrpc import (
    INVALID_PARAMS,
    INVALID_REQUEST,
    UNKNOWN_METHOD,
    RpcError,
    check_request,
    parse,
)
from agentic.serve.outline import skills_of
from agentic.serve.service import Service
from agentic.serve.wire import Refusal, json_response
from agentic.turn import new_id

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


class Skills:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._skills = {id_: skill for id_, skill in skills_of(service.plan).items() if skill.invocable}
        self._params = Schema({"type": "object", "properties": _INVOKE, "required": ["skill_id", "input"]})

    async def endpoint(self, request: Request) -> Response:
        caller = Caller.of(request)
        try:
            body = parse(await request.body())
            if not (isinstance(body, list) and body):
                check_request(body)
            elif len(body) > _MAX_BATCH:
                raise RpcError(INVALID_REQUEST, f"a batch holds at most {_MAX_BATCH} calls")
        except RpcError as error:
            return json_response(error.answer(), 400)
        answered: object
        if isinstance(body, list):
            answered = list(filter(None, await asyncio.gather(*(self._answer(caller, c) for c in body))))
        else:
            answered = await self._answer(caller, body)
        return json_response(answered) if answered else Response(status_code=204)

    async def _answer(self, caller: Caller, call: Any) -> dict[str, Any] | None:
        try:
            check_request(call)
        except RpcError as error:
            return error.answer()
        try:
            result = await self._call(caller, call["method"], call.get("params", {}))
            answer = {"jsonrpc": "2.0", "id": call.get("id"), "result": result}
        except Refusal as refusal:
            answer = _refused(refusal).answer(call.get("id"))
        except RpcError as error:
            answer = error.answer(call.get("id"))
        return answer if "id" in call else None

    async def _call(self, caller: Caller, method: str, params: Any) -> object:
        if method == "skills.list":
            return {"skills": self._listed()}
        if method == "skills.invoke":
            return await self._invoke(caller, params)
        raise RpcError(UNKNOWN_METHOD, f"no method {method[:80]!r}; use skills.list or skills.invoke")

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
            raise RpcError(_CODES.get(error["class"], FAILED), error["message"], result)
        return result

    def _check(self, params: Any) -> None:
        skill_id = params.get("skill_id") if isinstance(params, dict) else None
        if isinstance(skill_id, str) and skill_id not in self._skills:
            raise RpcError(UNKNOWN_SKILL, f"no skill {skill_id[:80]!r}; there are {', '.join(self._skills)}")
        if fault := self._params.fault(params):
            raise RpcError(INVALID_PARAMS, f"params: {fault}")
        if unknown := [name for name in params if name not in _INVOKE]:
            raise RpcError(INVALID_PARAMS, f"unknown param {unknown[0][:80]!r}; use {', '.join(_INVOKE)}")
        if "turn_id" in params and "conversation_id" not in params:
            raise RpcError(INVALID_PARAMS, "a turn_id needs its conversation_id")


def refusal_response(refusal: Refusal) -> Response:
    """For a request that the gate turns away, before its id is known."""
    return json_response(_refused(refusal).answer(), refusal.status, refusal.headers)


def _refused(refusal: Refusal) -> RpcError:
    return RpcError(_CODES.get(refusal.error_class, FAILED), refusal.message, refusal.body)
