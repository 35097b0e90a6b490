"""A real MCP server. With a port as its argument it speaks streamable HTTP, and otherwise stdio."""

import os
import sys

from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("shop", log_level="ERROR")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def stock(item: str) -> str:
    """Count an item."""
    if item == "dragon":
        raise ValueError("no dragons")
    return f"3 of {item}"


@server.tool(name="orders.reserve")
def reserve(item: str) -> str:
    """Put an item aside."""
    return f"reserved {item}"


@server.tool()
def die() -> str:
    """End the server in mid-call."""
    os._exit(1)


if len(sys.argv) > 1:
    server.run("streamable-http", port=int(sys.argv[1]))
else:
    server.run()
