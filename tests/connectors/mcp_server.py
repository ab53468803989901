"""A server written with the official `mcp` package. Run as a script, it speaks stdio."""

import os
import sys
import threading
from typing import Any

import anyio
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ImageContent, TextContent

#: Set once a call of `hang` has arrived.
hanging = threading.Event()


def build() -> MCPServer:
    server = MCPServer("shop", log_level="CRITICAL")

    @server.tool()
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    @server.tool()
    def order(number: int) -> dict[str, Any]:
        return {"number": number, "total": 12.5, "items": ["thé", "日本茶 🍵"], "note": None}

    @server.tool(structured_output=False)
    def echo(text: str, times: int = 1) -> str:
        return text * times

    @server.tool(name="stock.count")
    def dotted() -> int:
        return 3

    @server.tool(structured_output=False)
    def picture() -> list[TextContent | ImageContent]:
        return [TextContent(text="a dot"), ImageContent(data="AAAA", mime_type="image/png")]

    @server.tool()
    def meta(context: Context) -> dict[str, Any]:
        return dict(context.request_context.meta or {})

    @server.tool()
    def process() -> dict[str, Any]:
        return {"pid": os.getpid(), "cwd": os.getcwd(), "env": sorted(os.environ), "mode": os.getenv("MODE")}

    @server.tool()
    def refuse() -> str:
        raise ToolError("out of stock")

    @server.tool()
    async def hang() -> str:
        hanging.set()
        await anyio.sleep_forever()
        return "never"

    @server.tool()
    def die() -> str:
        os._exit(3)

    return server


if __name__ == "__main__":
    if "--banner" in sys.argv:
        print("Welcome to the shop, version 1.0", flush=True)
    build().run()
