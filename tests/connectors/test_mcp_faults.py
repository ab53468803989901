"""What the official server will not do on demand, from one written by hand."""

from __future__ import annotations

import json

import pytest

from agentic.conformance.http_stub import Response
from agentic.errors import ValidationError
from tests.connectors.workflows import outcomes, triggered
from tests.support.runtimes import ENGINES, on, turn

pytestmark = on(*ENGINES)

TOKEN = "token-of-the-bank"
HELLO = {"protocolVersion": "2025-03-26", "capabilities": {}, "serverInfo": {"name": "bank", "version": "1"}}
PAGES = {
    None: {"tools": [], "nextCursor": "2"},
    "2": {"tools": [{"name": "pay", "inputSchema": {"type": "object"}}]},
}


class Bank:
    """Has sessions and no GET. `answer` is the body of its answer to a call, or a whole response."""

    def __init__(self, http):
        self.settings = {"name": "bank", "url": f"{http.url}/mcp?v=1", "auth": {"bearer": "env:BANK_TOKEN"}}
        self.pages, self.answer, self.calls = PAGES, None, 0
        http.routes["mcp"] = self._handle

    def _handle(self, request):
        if request.method == "GET" or not request.path.endswith("?v=1"):
            return Response(status=404)
        message = request.json
        if message["method"] == "initialize":
            answer = {"result": HELLO}
        elif "id" not in message:
            return Response(b"", 202)
        elif request.headers["Mcp-Session-Id"] != "s1":
            return Response(status=400)
        elif message["method"] == "tools/list":
            answer = {"result": self.pages[(message.get("params") or {}).get("cursor")]}
        else:
            self.calls += 1
            answer = self.answer
        if not isinstance(answer, dict):
            return answer
        return Response({"jsonrpc": "2.0", "id": message["id"], **answer}, headers={"Mcp-Session-Id": "s1"})


@pytest.fixture
def bank(http, monkeypatch):
    monkeypatch.setenv("BANK_TOKEN", TOKEN)
    return Bank(http)


def text(words, **fields):
    return {"result": {"content": [{"type": "text", "text": words}], **fields}}


def error(code):
    return {"error": {"code": code, "message": f"no, {TOKEN}"}}


def test_a_payment_is_sent_once_and_is_unknown_only_if_it_may_have_been_made(deploy, bank):
    cases = [
        (text(f"declined for {TOKEN}", isError=True), "failed", "declined for [redacted]"),
        (error(-32602), "failed", "the server answered with error -32602: no, [redacted]"),
        (Response(status=429), "failed", "the server answered HTTP 429"),
        (Response(status=403), "failed", "the server answered HTTP 403; check auth.bearer"),
        (error(-32603), "suspended", "the server answered with error -32603: no, [redacted]"),
        (Response(status=502), "suspended", "the server answered HTTP 502"),
        (None, "suspended", "the connection to the server was lost"),
        (Response(b"{"), "suspended", "the server's answer is not in the MCP format"),
        (Response(b"<html>", headers={"Content-Type": "text/html"}), "suspended", "is not in the MCP format"),
        ({"result": {"content": [1]}}, "suspended", "the server's answer is not in the MCP format"),
        (text("x" * 3000), "suspended", "larger than the limit of 2000 bytes"),
        (text("x" * 30_000), "suspended", "larger than the limit of 2000 bytes"),
        (text("paid"), "completed", "paid"),
    ]
    workflow = triggered("bank_pay", mcp=[bank.settings | {"effect": "non_idempotent"}])
    runtime = deploy(workflow, max_result_bytes=2000)
    for number, (bank.answer, status, words) in enumerate(cases, 1):
        result = runtime.submit(turn(f"t{number}", "bank_pay"))
        assert (result["status"], bank.calls) == (status, number), words
        assert words in json.dumps(result["events"])
    assert TOKEN not in json.dumps(runtime.events("c1"))


def test_resources_give_their_text_or_their_address(deploy, bank):
    runtime = deploy(triggered("bank_pay", mcp=[bank.settings]))
    note = {"type": "resource", "resource": {"uri": "bank://note", "text": "paid"}}
    bank.answer = {
        "result": {"content": [note, {"type": "resource_link", "name": "r", "uri": "bank://receipt"}]}
    }
    assert outcomes(runtime, "t1", "bank_pay") == ["paid\n[resource_link bank://receipt]"]
    bank.answer = {"result": {"content": []}}
    assert outcomes(runtime, "t2", "bank_pay") == [None]


@pytest.mark.parametrize("page", [{}, {"tools": [{}]}, {"tools": 1}])
def test_a_list_that_is_not_one_fails_deploy(deploy, bank, page):
    bank.pages = {None: page}
    with pytest.raises(ValidationError, match=r"mcp\[bank\]: the server's answer is not in the MCP format"):
        deploy(triggered(mcp=[bank.settings]))
