"""A loopback web site, and short ways to build the workflows and jobs of these tests."""

from __future__ import annotations

import http.client
import json
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from agentic_flink import channel, ingest, retrieve
from agentic_flink.live import LiveJob
from tests.support.runtimes import turn
from tests.support.services import free_port

HASHING = {"provider": "hashing"}


@dataclass
class Served:
    body: str | bytes = ""
    status: int = 200
    headers: dict[str, str] = field(default_factory=lambda: {"Content-Type": "text/html; charset=utf-8"})
    #: Until this is set, the body is followed by one more byte every few milliseconds.
    drips_until: threading.Event | None = None


def redirect(location: str) -> Served:
    return Served(status=302, headers={"Location": location})


def links(*targets: str) -> str:
    return "".join(f'<a href="{target}">link</a> ' for target in targets)


class Site(ThreadingHTTPServer):
    """Serves `pages` by path, and 404 for the rest. `asked` lists the paths that were requested."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.pages: dict[str, str | Served] = {}
        self.asked: list[str] = []
        self.asked_at: list[float] = []
        self.headers: list[Message] = []
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def header(self, name: str) -> set[str | None]:
        return {headers[name] for headers in self.headers}

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Site

    def do_GET(self) -> None:
        page = self.server.pages.get(self.path, Served(status=404))
        page = Served(page) if isinstance(page, str) else page
        self.server.asked.append(self.path)
        self.server.asked_at.append(time.monotonic())
        self.server.headers.append(self.headers)
        with suppress(ConnectionError):
            self.send_response(page.status)
            for name, value in page.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(page.body.encode() if isinstance(page.body, str) else page.body)
            while page.drips_until and not page.drips_until.wait(0.02):
                self.wfile.write(b" ")

    def log_message(self, format: str, *args: Any) -> None:
        pass


def workflow(
    passages: dict[str, str] | None = None, embeddings: Any = None, **retrieval: Any
) -> dict[str, Any]:
    kb = {"kb": [{"id": id_, "text": text} for id_, text in passages.items()]} if passages else {}
    document = {"agent": {"id": "shop", "paths": {"help": {}}}, "retrieval": {**kb, **retrieval}}
    return {**document, "embeddings": embeddings} if embeddings else document


def ask(runtime: Any, text: str) -> dict[str, Any]:
    return runtime.submit(turn("t1", text, str(uuid.uuid4())))


def retrieved(runtime: Any, text: str) -> list[str]:
    result = ask(runtime, text)
    assert result["status"] == "completed", result["error"]
    return next(event["payload"]["ids"] for event in result["events"] if event["type"] == "retrieved")


def post(port: int, body: Any, path: str = "/", method: str = "POST", **headers: str) -> int:
    data = body if isinstance(body, bytes) else (body if isinstance(body, str) else json.dumps(body)).encode()
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        connection.request(method, path, data, headers)
        return connection.getresponse().status


def fill(job: LiveJob, documents: Any, corpus: Any, embeddings: Any = HASHING, **setup: Any) -> Iterator[Any]:
    chunked = ingest.pipeline_from(documents.open(job.env)).chunk(ingest.recursive_chunker(40, 0))
    return job.collect(chunked.embed(embeddings, **setup).into(corpus))


def search(
    job: LiveJob, questions: Any, corpus: Any, embeddings: Any = HASHING, k: int = 10, **setup: Any
) -> Any:
    return retrieve.pipeline_from(questions.open(job.env)).embed(embeddings, **setup).search(corpus, k)


class Library:
    """A running job with one webhook for documents and one for questions."""

    def __init__(self, job: LiveJob, corpus: Any, embeddings: Any = HASHING) -> None:
        self._documents, self._questions = free_port(), free_port()
        self._receipts = fill(job, channel.webhook(self._documents, "/", str), corpus, embeddings)
        self._answers = job.collect(
            search(job, channel.webhook(self._questions, "/", str), corpus, embeddings).answer()
        )
        job.start()

    def put(self, source_id: str, text: Any) -> dict[str, Any]:
        assert post(self._documents, {"source_id": source_id, "text": text}) == 202
        return next(self._receipts)

    def ask(self, question: Any) -> dict[str, Any]:
        assert post(self._questions, question) == 202
        return next(self._answers)

    def texts(self, question: str) -> list[str]:
        return [citation["text"] for citation in self.ask(question)["citations"]]
