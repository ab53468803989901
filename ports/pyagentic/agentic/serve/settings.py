"""What the operator chooses. Importing this needs none of the server's packages."""

from __future__ import annotations

import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    host: str = "127.0.0.1"
    port: int = 8000
    tokens_file: str | None = None
    allowed_hosts: Sequence[str] = ()
    max_body_bytes: int = 2 * 1024 * 1024
    max_in_flight: int = 1000
    drain_seconds: int = 30
    body_timeout_seconds: float = 30


def is_loopback(host: str) -> bool:
    """Decided from the name alone: what DNS says of a name today is what a rebinding attack controls."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
