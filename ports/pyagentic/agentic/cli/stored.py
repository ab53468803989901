"""Reaching a workflow's store without deploying it, so that looking at a conversation runs nothing."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from agentic.errors import ValidationError


def require_store(document: Mapping[str, Any], store_dir: str | None) -> None:
    """Refuse a store that could hold nothing, rather than report it as empty."""
    if store_dir is not None:
        if not os.path.isfile(os.path.join(os.path.expanduser(store_dir), "agentic.db")):
            raise ValidationError(f"--store-dir: there is no store in {store_dir}")
        return
    stores = document.get("stores", {})
    if stores.get("conversation", stores.get("effects", {})).get("kind", "memory") == "memory":
        raise ValidationError(
            "conversations in memory end with their process; give --store-dir DIR, "
            "or a workflow whose stores.conversation is sqlite or postgres"
        )
