"""A throwaway Postgres server on loopback, run from the installed binaries."""

from __future__ import annotations

import glob
import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

from tests.support.services import free_port


def find_binaries() -> Path | None:
    found = sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb")) or [shutil.which("initdb") or ""]
    return Path(found[-1]).parent if found[-1] else None


class Postgres:
    def __init__(self, binaries: Path) -> None:
        self._binaries = binaries
        self._user = "postgres" if os.geteuid() == 0 else None  # The server refuses to run as root.
        self._folder = Path(tempfile.mkdtemp(prefix="agentic-postgres-"))
        if self._user:
            shutil.chown(self._folder, self._user)
        self.port = free_port()
        self.url = f"postgresql://agentic@127.0.0.1:{self.port}/postgres"
        self._run(
            "initdb", "--username=agentic", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"
        )

    def settings(self) -> dict[str, str]:
        """A value for `stores.conversation`, in a schema that nobody else uses."""
        return {"kind": "postgres", "url": self.url, "schema": f"test_{uuid.uuid4().hex}"}

    def start(self) -> None:
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self._run(
            "pg_ctl", "start", "--wait", "--timeout=120", "-o", options, "-l", str(self._folder / "log")
        )

    def stop(self) -> None:
        """Stop as a crash would: no checkpoint, and connections cut."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def __enter__(self) -> Postgres:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if (self._folder / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._folder)

    def _run(self, program: str, *arguments: str) -> None:
        command = [str(self._binaries / program), "-D", str(self._folder / "data"), *arguments]
        done = subprocess.run(command, user=self._user, cwd=self._folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
