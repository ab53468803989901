"""What an HTTP tool sends, and what each kind of answer means."""

from __future__ import annotations

import json
from hashlib import sha256
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from agentic.conformance.http_stub import Response
from tests.runtimes.workflows import http_tool, retrying, scripted, triggered
from tests.support.runtimes import ENGINES, on, turn
from tests.support.services import free_port

pytestmark = on(*ENGINES)

TEXT = {"Content-Type": "text/plain; charset=utf-8"}


@pytest.fixture
def call(deploy):
    """Call a tool once with these arguments, and give the turn's result."""

    def call(tool, args=None, **options):
        workflow = scripted([{"tool": tool["id"], "args": args or {}}, {"text": "done"}], tool)
        return deploy(workflow, **options).submit(turn("t1"))

    return call


def test_a_post_sends_the_arguments_as_json_with_the_key(call, http):
    args = {"amount": 12.5, "note": "café 😀", "big": 2**70}
    call(http_tool("pay", f"{http.url}/ok", headers={"X-Shop": "north"}), args)
    (request,) = http.requests
    assert (request.method, request.json) == ("POST", args)
    assert request.key == sha256(b"c1\0t1\0" + b"0").hexdigest()
    assert (request.headers["Content-Type"], request.headers["X-Shop"]) == ("application/json", "north")


def test_arguments_in_a_url_stay_text(call, http, monkeypatch):
    monkeypatch.setenv("NOT_FOR_ARGUMENTS", "private")
    order, note = "a/../b?c#d ${NOT_FOR_ARGUMENTS} é%2F", "x&y=1+1"
    tool = http_tool("look", f"{http.url}/ok/{{order}}/items?v=2", "read", method="GET")
    call(tool, {"order": order, "note": note, "count": 3})
    url = urlsplit(http.requests[0].path)
    assert [unquote(part) for part in url.path.split("/")] == ["", "ok", order, "items"]
    assert parse_qs(url.query) == {"v": ["2"], "note": [note], "count": ["3"]}


@pytest.mark.parametrize("args", [{}, {"order": ".."}, {"order": ""}])
def test_an_argument_that_would_change_the_path_sends_nothing(call, http, args):
    result = call(http_tool("look", f"{http.url}/ok/{{order}}"), args)
    assert result["status"] == "failed"
    assert "order" in result["error"]["message"]
    assert http.requests == []


@pytest.mark.parametrize(
    ("response", "value"),
    [
        (Response({"n": [1, 2.5, None]}), {"n": [1, 2.5, None]}),
        (Response("naïve words".encode(), headers=TEXT), "naïve words"),
        (Response(b""), None),
    ],
)
def test_an_answer_is_json_else_text_else_null(call, http, response, value):
    http.routes["look"] = lambda request: response
    assert call(http_tool("look", f"{http.url}/look"))["tool_calls"][0]["result"] == value


@pytest.mark.parametrize(
    "response",
    [
        None,
        Response("down", 503),
        Response(b'{"cut": '),
        Response("x" * 2000),
        Response(b"[" * 65 + b"]" * 65),
    ],
    ids=["connection lost", "5xx", "not JSON", "too large", "too deep"],
)
@pytest.mark.parametrize("method", ["POST", "GET"])
def test_a_payment_with_no_usable_answer_is_unknown_and_sent_once(deploy, http, response, method):
    http.routes["pay"] = lambda request: response
    tools = http_tool("warm", f"{http.url}/ok", "read"), http_tool("pay", f"{http.url}/pay", method=method)
    runtime = deploy(triggered(*tools, policies=retrying(3)), max_result_bytes=1000)
    runtime.submit(turn("t0", "warm"))  # Clients are most tempted to resend on a connection that they reused.
    result = runtime.submit(turn("t1", "pay"))
    assert result["events"][-1]["payload"]["until"] == "unknown_outcome"
    assert len(http.requests) == 2


def test_a_refusal_is_a_plain_failure_with_the_servers_words(call, http):
    http.routes["pay"] = lambda request: Response(b"card expired", 402, TEXT)
    result = call(http_tool("pay", f"{http.url}/pay"))
    assert (result["status"], result["tool_calls"][0]["error"]) == ("failed", "HTTP 402: card expired")


def test_a_payment_that_could_not_connect_has_failed_for_certain(call):
    result = call(http_tool("pay", f"http://127.0.0.1:{free_port()}/pay"))
    assert (result["status"], result["error"]["class"]) == ("failed", "tool")


def test_a_redirect_is_not_followed(call, http):
    http.routes["moved"] = lambda request: Response(b"", 307, {"Location": f"{http.url}/ok"})
    assert "307" in call(http_tool("look", f"{http.url}/moved", "read"))["error"]["message"]
    assert len(http.requests) == 1


@pytest.mark.parametrize("status", [200, 401])
def test_secrets_reach_the_server_and_never_the_log(deploy, http, monkeypatch, tmp_path, status):
    monkeypatch.setenv("SHOP_URL", http.url)
    monkeypatch.setenv("SHOP_KEY", "key-in-the-url")
    monkeypatch.setenv("SHOP_CODE", "code-in-a-header")
    (token := tmp_path / "token").write_text("token-in-a-file\n")
    http.routes["mirror"] = lambda r: Response(
        [r.path, r.headers["X-Code"], r.headers["Authorization"]], status
    )
    settings = {"headers": {"X-Code": "${SHOP_CODE}"}, "auth": {"bearer": f"file:{token}"}}
    runtime = deploy(triggered(http_tool("look", "${SHOP_URL}/mirror?key=${SHOP_KEY}", "read", **settings)))
    runtime.submit(turn("t1", "look"))
    token.write_text("token-after-rotation")
    runtime.submit(turn("t2", "look"))
    assert [(r.path, r.headers["X-Code"], r.headers["Authorization"]) for r in http.requests] == [
        ("/mirror?key=key-in-the-url", "code-in-a-header", f"Bearer {each}")
        for each in ("token-in-a-file", "token-after-rotation")
    ]
    log = json.dumps(runtime.events("c1"))
    assert "[redacted]" in log
    assert not [secret for secret in ("key-in", "code-in", "token-") if secret in log]


def test_an_unset_variable_is_named_and_nothing_is_sent(call, http, monkeypatch):
    monkeypatch.delenv("SHOP_TOKEN", raising=False)
    result = call(http_tool("pay", f"{http.url}/ok", auth={"bearer": "env:SHOP_TOKEN"}))
    assert result["status"] == "failed"
    assert "SHOP_TOKEN" in result["error"]["message"]
    assert http.requests == []
