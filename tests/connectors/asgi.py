"""Serve an ASGI application on loopback from a thread."""

from __future__ import annotations

import socket
import threading
from collections.abc import Callable
from typing import Any

import uvicorn


class Served:
    """`build` gets the URL, which `stop` and `start` keep. `headers` has those of each request."""

    def __init__(self, build: Callable[[str], Any], token: str | None = None) -> None:
        self.headers: list[dict[str, str]] = []
        self._build = build
        self._token = token
        self._port = 0
        self.start()

    def start(self) -> None:
        listener = socket.create_server(("127.0.0.1", self._port))
        self._port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}"
        self._app = self._build(self.url)
        config = uvicorn.Config(
            self._guard, interface="asgi3", log_level="critical", timeout_graceful_shutdown=0
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._server.should_exit = True
        self._thread.join(30)

    async def _guard(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "http":
            headers = {name.decode(): value.decode() for name, value in scope["headers"]}
            self.headers.append(headers)
            if self._token and headers.get("authorization") != f"Bearer {self._token}":
                await send({"type": "http.response.start", "status": 401})
                await send({"type": "http.response.body"})
                return
        await self._app(scope, receive, send)

    def __enter__(self) -> Served:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
