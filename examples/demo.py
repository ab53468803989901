"""`make demo`: one workflow on three runtimes, then a process killed in the middle of a payment."""

import json
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from agentic import Agent, load
from agentic.runtime import get_runtime

HERE = Path(__file__).parent


def one_workflow_everywhere() -> None:
    print("1. One workflow, three runtimes\n")
    spec = load(HERE / "support.yaml")
    turns = [json.loads(line) for line in (HERE / "turns.jsonl").read_text().splitlines()]
    replies = {}
    for name in ("local", "local-jvm", "flink-jvm"):
        with get_runtime(name) as runtime:
            runtime.deploy(spec)
            replies[name] = [(result["status"], result["reply"]) for result in runtime.submit_many(turns)]
    for turn, (status, reply) in zip(turns, replies["local"], strict=True):
        print(f"   {turn['conversation_id']}/{turn['turn_id']}: {turn['text']}\n      {status}: {reply}")
    for name, theirs in replies.items():
        print(f"   {name}: {'the same replies' if theirs == replies['local'] else theirs}")


class Bank(HTTPServer):
    """Pays out on every request, and kills the first caller before it can hear the answer."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Teller)
        self.payments: list[str] = []
        self.caller: subprocess.Popen | None = None
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Teller(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.server.payments.append(self.headers["Idempotency-Key"])
        self.server.caller.kill()
        self.server.caller.wait()


def killed_while_paying(folder: Path) -> None:
    print("\n2. kill -9 in the middle of a payment\n")
    bank = Bank()
    spec = (
        Agent("payments")
        .path("refunds", tool_triggers={"refund": "pay"})
        .tool("pay", kind="http", url=f"http://127.0.0.1:{bank.server_port}/", effect="non_idempotent")
        .build()
    )
    (folder / "payments.json").write_text(json.dumps(spec.document))
    arguments = ["--store-dir", folder, "--conversation-id", "ann", "--turn-id", "t1", "--text", "refund me"]
    bank.caller = subprocess.Popen(
        [sys.executable, "-m", "agentic", "run", folder / "payments.json", *arguments]
    )
    bank.caller.wait()
    print(f"   A Python process called the bank and was killed. Payments made: {len(bank.payments)}")

    with get_runtime("flink-jvm", store_dir=folder) as runtime:
        runtime.deploy(spec)
        result = runtime.submit({"conversation_id": "ann", "turn_id": "t1", "text": "refund me"})
        [question] = runtime.pending()
        print(f"   Sent again, to Flink over the same store: {result['status']}, {question['until']}")
        paid = question["idempotency_key"] in bank.payments
        print(f"   A person looks the call's key up at the bank: {'paid' if paid else 'not paid'}")
        result = runtime.resume(
            "ann", "t1", {"resolution": "applied" if paid else "failed", "result": "paid"}
        )
        print(f"      {result['status']}: {result['reply']}")
    print(f"   Payments made: {len(bank.payments)}")


if __name__ == "__main__":
    one_workflow_everywhere()
    with tempfile.TemporaryDirectory() as scratch:
        killed_while_paying(Path(scratch))
    print("\nTry it yourself: .venv/bin/agentic chat examples/support.yaml")
