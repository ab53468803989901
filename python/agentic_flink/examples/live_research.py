"""Crawls a small site, indexes it and answers questions, all in one Flink job that keeps running.

A page that is added meanwhile is found by the next question, and still after a restart from a savepoint.

agentic doctor --fetch                               # once: the libraries that run the model
python -m agentic_flink.examples.live_research       # --model NAME lets Ollama write the answers
"""

from __future__ import annotations

import argparse
import http.client
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from agentic_flink import channel, corpus, ingest, memory, retrieve, web
from agentic_flink.examples.answers import EMBEDDINGS, chat_model, run, show
from agentic_flink.live import LiveJob

SITE = {
    "/": '<h1>Ferries</h1><a href="/fares">Fares</a> <a href="/times">Times</a> <a href="/old">Map</a>',
    "/fares": "<p>A single crossing costs four euros. Children under six travel free.</p>",
    "/times": "<p>Boats leave every twenty minutes, from six in the morning until midnight.</p>",
}
NEW_PAGE = "<p>Pets are welcome on the open deck if they are kept on a lead.</p>"
NEW_QUESTION = "Can I bring my dog?"


class Research:
    """URLs and questions go in by two webhooks; receipts and answers come out."""

    def __init__(self, job: LiveJob, site: str, args: argparse.Namespace) -> None:
        self._site, self._urls_port, self._questions_port = site, *_free_ports()
        knowledge = corpus.broadcast("harbour", memory.flink_state_hnsw(384))
        urls = channel.webhook(self._urls_port, "/", str)
        pages = web.crawler_core(urls, opts=web.options(allow_hosts=[site])).open(job.env)
        chunked = ingest.pipeline_from(pages).chunk(ingest.recursive_chunker(500))
        self._receipts = job.collect(chunked.embed(*EMBEDDINGS).into(knowledge))
        questions = retrieve.pipeline_from(channel.webhook(self._questions_port, "/", str).open(job.env))
        self._answers = job.collect(
            questions.embed(*EMBEDDINGS).search(knowledge, 1).answer(*chat_model(args))
        )
        job.start()

    def crawl(self, path: str, pages: int) -> None:
        _post(self._urls_port, f"http://{self._site}{path}")
        for _ in range(pages):
            receipt = next(self._receipts)
            print(
                f"{receipt['source_id']}:",
                f"skipped, {receipt['error']}" if "error" in receipt else "indexed",
            )
        print()

    def ask(self, question: str) -> None:
        _post(self._questions_port, question)
        show(next(self._answers))


def main(args: argparse.Namespace) -> None:
    with _serving() as site, tempfile.TemporaryDirectory() as folder:
        with LiveJob() as job:
            research = Research(job, site, args)
            research.crawl("/", pages=4)
            research.ask("What is the price of a ticket?")
            research.ask(NEW_QUESTION)
            print("A page is added while the job runs.")
            SITE["/pets"] = NEW_PAGE
            research.crawl("/pets", pages=1)
            research.ask(NEW_QUESTION)
            savepoint = job.stop(folder)
        print("The job restarts from a savepoint, at twice the parallelism, and crawls nothing.\n")
        with LiveJob(parallelism=2, savepoint=savepoint) as job:
            Research(job, site, args).ask(NEW_QUESTION)


class _Pages(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200 if self.path in SITE else 404)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        self.wfile.write(SITE.get(self.path, "").encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def _serving() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), _Pages) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def _free_ports() -> tuple[int, int]:
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        return one.getsockname()[1], other.getsockname()[1]


def _post(port: int, text: str) -> None:
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("POST", "/", text.encode())
        connection.getresponse().read()


if __name__ == "__main__":
    run(main, argparse.ArgumentParser(description="Crawl, index and answer in one Flink job."))
