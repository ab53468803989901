"""Conversations side by side on an event loop, for the peers that leave ordering to their caller."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from benchmarks.workload import Turn


async def overlap(turns: Sequence[Turn], submit: Callable[[Turn], Awaitable[str | None]]) -> list[str | None]:
    replies: list[str | None] = [None] * len(turns)
    positions = defaultdict(list)
    for position, turn in enumerate(turns):
        positions[turn["conversation_id"]].append(position)

    async def converse(own: list[int]) -> None:
        for position in own:
            replies[position] = await submit(turns[position])

    await asyncio.gather(*map(converse, positions.values()))
    return replies


class HttpTool:
    """Calls the slow tool with no limit on connections."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._session: Any = None

    async def __call__(self) -> object:
        import aiohttp

        if self._session is None:
            self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        async with self._session.post(self._url, json={"user": "anonymous"}) as response:
            return await response.json()

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()
