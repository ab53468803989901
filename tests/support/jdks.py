"""The JDKs that are installed side by side."""

from __future__ import annotations

import re
from pathlib import Path


def installed() -> dict[int, Path]:
    """Each one's home, by its major version."""
    homes = {}
    for release in Path("/usr/lib/jvm").glob("*/release"):
        if version := re.search(r'JAVA_VERSION="(\d+)', release.read_text()):
            homes[int(version[1])] = release.parent.resolve()
    return {version: home for version, home in sorted(homes.items()) if version >= 17}
