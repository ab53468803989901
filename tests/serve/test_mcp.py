"""The agent as an MCP tool."""

import pytest
from mcp import Client

from tests.serve.harness import PEOPLE, support

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_official_client_holds_a_two_turn_conversation(serve, mode):
    api = serve(support())
    async with Client(f"{api.url}/mcp", mode=mode) as client:
        [tool] = (await client.list_tools()).tools
        first = await client.call_tool(tool.name, {"text": "my balance?"})
        conversation_id = first.structured_content["conversation_id"]
        second = await client.call_tool(tool.name, {"text": "thanks", "conversation_id": conversation_id})
    assert [part.text for part in first.content] == [
        "[billing] balance returned 42.5",
        f"conversation_id: {conversation_id}",
    ]
    assert (tool.name, second.structured_content["path"], second.is_error) == ("support", "general", False)
    assert [(c["conversation_id"], c["turns"]) for c in api.read("conversations")] == [(conversation_id, 2)]


async def test_a_calling_model_is_told_to_wait_and_cannot_approve(serve):
    api = serve(support())
    asked = {"text": "a refund", "conversation_id": "c1", "turn_id": "t1"}
    async with Client(f"{api.url}/mcp") as client:
        for _ in range(2):
            assert "Waiting for a person" in (await client.call_tool("support", asked)).content[0].text
        assert (await client.call_tool("support", {**asked, "signal": api.approval()})).is_error
        api.signal("t1", api.approval())
        assert (await client.call_tool("support", asked)).content[0].text == "[billing] refund returned 1"
        assert (await client.call_tool("support", {"text": "my password"})).is_error


async def test_a_turn_id_alone_is_refused_because_a_repeat_would_run_again(serve):
    api = serve(support())
    async with Client(f"{api.url}/mcp") as client:
        answer = await client.call_tool("support", {"text": "my balance?", "turn_id": "t1"})
    assert answer.is_error
    assert "a turn_id needs its conversation_id" in answer.content[0].text
    assert api.read("conversations") == []


def test_the_token_is_the_principal_over_mcp(serve):
    api = serve(support(), tokens=True)
    params = {"name": "support", "arguments": {"text": "hi", "conversation_id": "c1"}}
    headers = {"Authorization": f"Bearer {PEOPLE[0]['token']}", "Accept": "application/json"}
    api.post(
        "/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}, headers=headers
    )
    assert api.read("conversations/c1/events", "ana")[0]["payload"]["user_id"] == "ana"
