import pytest

from tests.serve.harness import bearer, support
from tests.support.runtimes import ENGINES, on

TRACE_ID = "0af7651916cd43dd8448eb211c80319c"


def rpc(api, method, headers=None, **params):
    call = {"jsonrpc": "2.0", "id": 7, "method": method, "params": params}
    return api.post("/rpc", json=call, headers=headers).json()


def test_paths_and_skills_are_listed_but_not_a_path_that_only_a_handoff_reaches(serve):
    workflow = support()
    workflow["agent"]["paths"]["back_office"] = {}
    api = serve(workflow)
    listed = rpc(api, "skills.list")["result"]["skills"]
    assert [(skill["id"], skill["kind"], skill["path"]) for skill in listed] == [
        ("billing", "path", "billing"),
        ("general", "path", "general"),
        ("refunds", "skill", "billing"),
    ]
    assert rpc(api, "skills.invoke", skill_id="back_office", input={"text": "hi"})["error"]["code"] == -32001


@on(*ENGINES)
def test_a_skill_runs_on_its_path_once_with_the_trace_id_on_the_log(serve, runtime_name):
    api = serve(support(), runtime_name)
    params = {"skill_id": "refunds", "input": {"text": "hi"}, "conversation_id": "c1", "turn_id": "t1"}
    answer = rpc(api, "skills.invoke", **params, trace_id="trace-9")
    assert (answer["id"], answer["result"]["status"], answer["result"]["path"]) == (7, "completed", "billing")
    assert api.read("conversations/c1/events")[0]["payload"]["metadata"]["trace_id"] == "trace-9"
    assert rpc(api, "skills.invoke", **params)["result"]["status"] == "duplicate"


def test_the_trace_id_can_come_from_a_traceparent_header(serve):
    headers = {"traceparent": f"00-{TRACE_ID}-b7ad6b7169203331-01"}
    result = rpc(serve(support()), "skills.invoke", headers, skill_id="general", input={"text": "hi"})[
        "result"
    ]
    assert result["events"][0]["payload"]["metadata"]["trace_id"] == TRACE_ID


@pytest.mark.parametrize(
    ("who", "change", "code"),
    [
        ("ana", {"skill_id": "nothing"}, -32001),
        ("ana", {"input": {"text": 5}}, -32602),
        ("ana", {"input": {}}, -32602),
        ("ana", {"principal": {"subject": "mia"}}, -32602),
        ("ana", {"turn_id": "system:x"}, -32602),
        ("ana", {"input": {"text": "my password"}}, -32000),
        ("bob", {}, -32005),
        (None, {}, -32005),
    ],
)
def test_each_failure_has_its_code(serve, who, change, code):
    api = serve(support(), tokens=True)
    api.turn("t0", "hi", who="ana")
    params = {"skill_id": "general", "input": {"text": "hi"}, "conversation_id": "c1", **change}
    assert rpc(api, "skills.invoke", bearer(who), **params)["error"]["code"] == code


def test_the_envelope_follows_json_rpc(serve):
    api = serve(support())
    assert rpc(api, "skills.steal")["error"]["code"] == -32601
    notification = {"jsonrpc": "2.0", "method": "skills.list"}
    assert api.post("/rpc", json=notification).status_code == 204
    batch = api.post("/rpc", json=[{**notification, "id": "a"}, notification, 5]).json()
    assert [(answer["id"], "result" in answer) for answer in batch] == [("a", True), (None, False)]
