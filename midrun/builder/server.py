"""The MCP server's tools. Their docstrings are what the AI client reads."""

import asyncio
import functools
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field

from midrun import logs
from midrun.builder.project import Project
from midrun.commands.doctor_agents import check_agents
from midrun.commands.history import recent_runs, run_record
from midrun.common.redaction import redacted
from midrun.errors import UserError
from midrun.local_chat import open_local_chat
from midrun.memory.database import StoreError

INSTRUCTIONS = """Build a midrun bot in the project folder: write_file for tools and knowledge, save_agent, validate,
then send_test_messages. Every session remembers its conversation by itself. A tools file looks like this:

    import midrun

    @midrun.tool(read_only=True)  # without read_only it counts as having side effects, and tests do not run it
    def lookup_order(order_id: str) -> str:
        \"\"\"Get the status of an order.\"\"\"
        ...

The model, its key and the channels' tokens are for the project's owner to set."""


class TestMessage(BaseModel):
    text: str = ""
    file: str | None = Field(None, description="A voice note, image or document in the project folder.")
    at: float = Field(0, ge=0, le=300, description="Seconds after the start of the burst.")


class Builder:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._one_burst = asyncio.Lock()

    async def get_project(self) -> dict[str, Any]:
        """Show the agents with their settings, and the project's files."""
        return self._project.describe()

    async def read_file(self, path: str) -> dict[str, Any]:
        """Read a tools file (.py) or a knowledge file (.md, .txt). The path is relative to the project folder."""
        return {"path": path, "content": self._project.read(path)}

    async def write_file(self, path: str, content: str) -> dict[str, Any]:
        """Create or replace a tools file (.py) or a knowledge file (.md, .txt) in the project folder."""
        self._project.write(path, content)
        return {"written": path}

    async def save_agent(
        self,
        name: str = "default",
        instructions: str | None = None,
        tools: Annotated[list[str] | None, Field(description="Paths of tools files.")] = None,
        knowledge: Annotated[str | None, Field(description="A folder of documents to search.")] = None,
        session_key: Annotated[str | None, Field(description="Whose memory it is, such as {{ sender.id }}.")] = None,
        accept_while_running: Annotated[bool | None, Field(description="Hand new messages to the active run.")] = None,
        max_messages_per_run: Annotated[int | None, Field(description="How many a run takes beyond its first.")] = None,
        max_steps: int | None = None,
        timeout: Annotated[float | None, Field(description="Seconds for an answer.")] = None,
        agents: Annotated[list[str] | None, Field(description="Other agents that this one uses as tools.")] = None,
        description: Annotated[str | None, Field(description="What it is good for, when it is used as a tool.")] = None,
    ) -> dict[str, Any]:
        """Create an agent, or change one. What you leave out stays as it is; an empty text restores the default."""
        changes = {key: value for key, value in locals().items() if key not in ("self", "name") and value is not None}
        self._project.save_agent(name, changes)
        return {name: self._project.describe()["agents"][name]}

    async def validate(self) -> dict[str, Any]:
        """Load the settings, tools, knowledge and MCP servers, and report what is wrong."""
        findings = [finding async for finding in check_agents(self._project.settings())]
        return {"valid": all(each.state != "FAIL" for each in findings), "findings": [vars(each) for each in findings]}

    async def send_test_messages(
        self,
        messages: Annotated[list[TestMessage], Field(min_length=1, max_length=200)],
        session: Annotated[str, Field(description="Use the same name again to test memory.")] = "test",
        agent: str | None = None,
    ) -> dict[str, Any]:
        """Send a timed burst in test mode, wait for the agent, and return the receipts, replies and runs."""
        if not all(message.text.strip() or message.file for message in messages):
            raise UserError("each message needs text or a file")
        timed = [(each, each.file and self._project.inside(each.file)) for each in sorted(messages, key=lambda m: m.at)]
        async with self._one_burst, open_local_chat(self._project.settings(), agent, "mcp", session) as local_chat:
            began, receipts = time.time(), []
            for message, file in timed:
                await asyncio.sleep(began + message.at - time.time())
                receipt = await local_chat.send(message.text, file or None)
                receipts.append({"delivered": receipt.delivered, "queued": receipt.queued})
            await local_chat.idle()
            conversation = await local_chat.conversation()
        return {
            "receipts": receipts,
            "replies": [reply.body.text for reply in conversation.replies if reply.created_at >= began],
            "runs": [
                run_record(conversation.session, view) for view in conversation.runs if view.run.started_at >= began
            ],
        }

    async def list_runs(
        self,
        session: str | None = None,
        agent: str | None = None,
        mode: Literal["test", "live"] = "test",
        limit: Annotated[int, Field(ge=1, le=200)] = 20,
    ) -> dict[str, Any]:
        """Read the last runs, oldest first: status, reply, received_messages, tool calls and tokens."""
        settings = self._project.settings()
        settings = settings.model_copy(update={"database_url": None}) if mode == "test" else settings
        return {"runs": [run_record(*each) for each in await recent_runs(settings, limit, session, agent, mode)]}


async def serve_mcp(config: Path) -> None:
    project = Project(config)
    builder, server = Builder(project), MCPServer("midrun", instructions=INSTRUCTIONS)
    logs.set_up(project.secrets(), structured=False)
    reading = (builder.get_project, builder.read_file, builder.list_runs)
    for tool in (*reading, builder.write_file, builder.save_agent, builder.validate, builder.send_test_messages):
        server.add_tool(_guarded(tool, project), annotations=ToolAnnotations(read_only_hint=tool in reading))
    await server.run_stdio_async()


def _guarded(tool: Callable[..., Awaitable[dict[str, Any]]], project: Project) -> Callable[..., Awaitable[Any]]:
    """Errors that the client can mend are put into words, and nothing that goes out holds a secret."""

    @functools.wraps(tool)
    async def call(**arguments: Any) -> Any:
        try:
            result = await tool(**arguments)
        except (UserError, StoreError, OSError) as error:
            raise ToolError(redacted(str(error), project.secrets())) from None
        return _without(project.secrets(), result)

    return call


def _without(secrets: set[str], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without(secrets, each) for key, each in value.items()}
    if isinstance(value, list):
        return [_without(secrets, each) for each in value]
    return redacted(value, secrets) if isinstance(value, str) else value
