"""A calculator agent: a model asks for a Python function, and the JVM engine runs the turn.

python -m agentic_flink.examples.quickstart                      # a scripted model, so no server is needed
python -m agentic_flink.examples.quickstart --model qwen2.5:3b   # a real one, served by Ollama
"""

from __future__ import annotations

import argparse
import sys

from agentic.errors import AgenticError
from agentic_flink import Agent, ChatSetup, langchain4j_ollama, tool

QUESTION = "What is 2 + 40?"
SCRIPTED_MODEL = {
    "provider": "stub",
    "script": [{"tool": "add", "args": {"a": 2, "b": 40}}, {"text": "2 + 40 is 42."}],
}


@tool(effect="read")
def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


def main() -> int:
    parser = argparse.ArgumentParser(description="Run one turn of a calculator agent.")
    parser.add_argument("--model", help="an Ollama model; without it a script plays the model")
    parser.add_argument("--base-url", default="http://localhost:11434", help="where Ollama listens")
    parser.add_argument("--runtime", default="local-jvm", help="local-jvm, or local where there is no JDK")
    args = parser.parse_args()

    builder = Agent.builder().with_id("calculator").with_system_prompt("Use the tool to add.").with_tools(add)
    if args.model:
        builder.with_chat_connection(langchain4j_ollama(args.base_url)).with_chat_setup(ChatSetup(args.model))
    else:
        builder.with_chat_connection(SCRIPTED_MODEL)
    result = builder.build().run(QUESTION, args.runtime)

    print(f"user:  {QUESTION}")
    for call in result["tool_calls"]:
        print(f"tool:  {call['tool']}({call['args']}) -> {call.get('result', call.get('error'))}")
    print(f"agent: {result['reply'] or result['error']['message']}")
    print(f"turn {result['status']} on {args.runtime}, with {args.model or 'a scripted model'}")
    return 0 if result["status"] == "completed" else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except AgenticError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
