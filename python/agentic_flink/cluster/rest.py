"""The JobManager's REST API. It needs no JVM on this side."""

from __future__ import annotations

import http.client
import json
import re
import urllib.error
import urllib.request
import uuid
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from agentic.errors import RuntimeStateError, ValidationError

_TIMEOUT_S = 300
_CAUSE = re.compile(
    r"^(?:Caused by: )?((?:[\w$]+\.)+[\w$]+(?:Exception|Error|Throwable)): (.*)$", re.MULTILINE
)


class Rest:
    def __init__(self, url: str) -> None:
        try:
            self.parts = urlsplit(url if "://" in url else f"http://{url}")
            usable = self.parts.scheme in ("http", "https") and self.parts.hostname and self.parts.port != 0
        except (TypeError, ValueError):
            usable = False
        if not usable or "@" in self.parts.netloc:
            raise ValidationError(
                "the cluster must be given as the URL of its JobManager's REST API, with no user or "
                "password, such as http://127.0.0.1:8081"
            )
        self.url = f"{self.parts.scheme}://{self.parts.netloc}{self.parts.path.rstrip('/')}"

    def call(self, method: str, path: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        return self._send(method, path, data, "application/json")

    def upload(self, jar: Path) -> str:
        """Returns the jar's id on the cluster."""
        boundary = uuid.uuid4().hex
        head = (
            f"--{boundary}\r\n"
            'Content-Disposition: form-data; name="jarfile"; filename="agentic-flink.jar"\r\n'
            "Content-Type: application/x-java-archive\r\n\r\n"
        )
        data = head.encode() + jar.read_bytes() + f"\r\n--{boundary}--\r\n".encode()
        answer = self._send("POST", "/jars/upload", data, f"multipart/form-data; boundary={boundary}")
        return str(answer["filename"]).rsplit("/", 1)[-1]

    def _send(self, method: str, path: str, data: bytes | None, content_type: str) -> Any:
        request = urllib.request.Request(self.url + path, data, {"Content-Type": content_type}, method=method)
        try:
            with urllib.request.urlopen(request, timeout=_TIMEOUT_S) as response:
                return json.load(response)
        except urllib.error.HTTPError as refusal:
            with refusal:
                raise self._refused(path, refusal) from refusal
        except ValueError as error:
            raise self._not_flink() from error
        except (OSError, http.client.HTTPException) as error:
            raise RuntimeStateError(
                f"cannot reach a Flink cluster at {self.url} ({getattr(error, 'reason', error)}); "
                "start it, or give the address of its JobManager's REST API"
            ) from error

    def _refused(self, path: str, refusal: urllib.error.HTTPError) -> RuntimeStateError:
        try:
            errors = "\n".join(json.load(refusal)["errors"])
        except (ValueError, KeyError, TypeError):
            return self._not_flink(f" (HTTP {refusal.code})")
        if refusal.code == 404 and path == "/jars/upload":
            return RuntimeStateError(
                f"the cluster at {self.url} takes no jars; set web.submit.enable on it, or use --export and "
                "`flink run`"
            )
        return RuntimeStateError(f"the cluster at {self.url} refused: {root_cause(errors)}")

    def _not_flink(self, detail: str = "") -> RuntimeStateError:
        return RuntimeStateError(f"{self.url} does not answer like a JobManager{detail}; check the address")


def root_cause(stack_trace: str) -> str:
    """The line of a Java stack trace that says what happened: ours, or else the innermost."""
    if "Cannot map checkpoint/savepoint state" in stack_trace:
        return "the savepoint has the state of a channel or topic that is gone; add --allow-dropped-state"
    causes = _CAUSE.findall(stack_trace)
    ours = [message for name, message in causes if name.endswith(".AgenticException")]
    return str(ours[-1] if ours else causes[-1][1] if causes else stack_trace.strip().partition("\n")[0])
