"""A real model, SmolLM2-135M-Instruct, served on loopback by llama.cpp. `.ci/services` installs both."""

from __future__ import annotations

import shutil
import subprocess
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.support.services import eventually, free_port, require

FOLDER = Path.home() / ".cache" / "agentic-flink-tests"


@contextmanager
def llama_server(api_key: str) -> Iterator[str]:
    """The address of a running server."""
    program = shutil.which("llama-server", path=FOLDER / "llama.cpp" / "bin") or shutil.which("llama-server")
    weights = FOLDER / "smollm2.gguf"
    require(program and weights.exists(), "llama.cpp and SmolLM2 (see .ci/services)")
    port = free_port()
    where = ["--model", weights, "--host", "127.0.0.1", "--port", str(port), "--api-key", api_key]
    small = ["--ctx-size", "2048", "--parallel", "1", "--threads", "1", "--no-warmup", "--log-disable"]
    with subprocess.Popen([str(program), *where, *small]) as process:
        try:
            eventually(lambda: process.poll() is not None or _is_ready(port), 120)
            assert process.poll() is None, "llama-server exited"
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def _is_ready(port: int) -> bool:
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5):
            return True
    except OSError:
        return False
