import pytest

from agentic_flink import Agent, ChatSetup, langchain4j_ollama
from tests.support.model_server import ModelServer


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def builder(server):
    """A builder with what is required, whose model is `server`."""
    return (
        Agent.builder()
        .with_id("calc-bot")
        .with_system_prompt("You add.")
        .with_chat_connection(langchain4j_ollama(server.url))
        .with_chat_setup(ChatSetup("small"))
    )
