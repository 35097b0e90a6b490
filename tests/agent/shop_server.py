"""A real MCP server. With a port as its argument it speaks streamable HTTP, and otherwise stdio."""

import os
import sys
import urllib.request
from base64 import b64encode

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.types import (
    CallToolResult,
    EmbeddedResource,
    ImageContent,
    ResourceLink,
    TextContent,
    TextResourceContents,
    ToolAnnotations,
)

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


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def invoice() -> CallToolResult:
    """Give every kind of content."""
    resource = TextResourceContents(uri="shop://invoice", text="Invoice 8830")
    parts = [
        TextContent(type="text", text="Found."),
        EmbeddedResource(type="resource", resource=resource),
        ResourceLink(type="resource_link", name="label", uri="https://shop.example/label"),
    ]
    return CallToolResult(content=parts, structured_content={"total": 4417})


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def unlock() -> str:
    """Add a tool."""
    server.add_tool(lambda: "new", name="unlocked")
    return "unlocked"


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def label(context: Context) -> CallToolResult:
    """Say who is asking, with a picture."""
    caller = context.request_context.meta["midrun/caller"]
    picture = ImageContent(
        type="image", data=b64encode(b"\x89PNG\r\n\x1a\n" + bytes(40)).decode(), mime_type="image/png"
    )
    return CallToolResult(
        content=[TextContent(type="text", text=f"{caller['sender_id']} {caller['context']['plan']}"), picture]
    )


@server.tool()
def pay(amount: int) -> int:
    """Fail after the money has gone."""
    raise TimeoutError


@server.tool()
def misshapen() -> int:
    """Give a result that fails its own schema."""
    return "many"


if gate := os.environ.get("GATE"):  # The test decides when it starts.
    urllib.request.urlopen(gate)
if len(sys.argv) > 1:
    server.run("streamable-http", port=int(sys.argv[1]))
else:
    server.run()
