"""The loopback server that `{{http}}` stands for in a fixture."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    headers: Message
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body)

    @property
    def key(self) -> str | None:
        return self.headers.get("Idempotency-Key")


@dataclass(frozen=True)
class Response:
    """`body` is sent as it is if it is bytes, else as JSON."""

    body: Any = None
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


Route = Callable[[Request], Response | None]


class HttpStub(ThreadingHTTPServer):
    """Serves `/ok`, `/echo`, `/status/CODE` and `/hang`, and records every request.

    `routes` maps the first segment of a path to its handler, which drops the connection by returning None.
    """

    request_queue_size = 2048

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests: list[Request] = []
        self._closing = threading.Event()
        self.routes: dict[str, Route] = {
            "ok": lambda request: Response({"ok": True}),
            "echo": lambda request: Response({"key": request.key}),
            "status": lambda request: Response({"error": "as asked"}, int(request.path.split("/")[2][:3])),
            "hang": self._hang,
        }
        threading.Thread(target=self.serve_forever, args=(0.02,), name="http-stub", daemon=True).start()

    def _hang(self, request: Request) -> None:
        self._closing.wait()

    def __exit__(self, *exception: object) -> None:
        self._closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: HttpStub

    def handle(self) -> None:
        with suppress(ConnectionError):  # Callers time out and are killed on purpose.
            super().handle()

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, body)
        self.server.requests.append(request)
        route = self.server.routes.get(self.path.split("?")[0].split("/")[1])
        response = route(request) if route else Response({"error": "no such route"}, 404)
        if response is None:
            self.close_connection = True
            return
        content = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
        self.send_response(response.status)
        for name, value in {"Content-Type": "application/json", **response.headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST

    def log_message(self, format: str, *args: Any) -> None:
        """Keep stderr quiet."""
