"""Checks of the agents' own set-up: tools, knowledge and MCP servers. No model is called."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from midrun import wiring
from midrun.agent.loop.model_loop import ModelLoop
from midrun.agent.models.base import ToolSpec
from midrun.common.finding import Finding
from midrun.errors import UserError
from midrun.memory.store import Store
from midrun.settings import McpSettings, Settings
from midrun.toolfiles import load_tools
from midrun.wiring.agents import open_mcp
from midrun.wiring.knowledge import open_knowledge


async def check_agents(settings: Settings) -> AsyncIterator[Finding]:
    try:
        with tempfile.TemporaryDirectory() as folder:
            async with Store.scratch(Path(folder)) as store, wiring.open_pipeline(settings, store, []):
                yield Finding("ok", "Settings", "valid")
    except UserError as error:
        yield Finding("FAIL", "Settings", str(error), "Mend that file or setting.")
        return
    for name, agent in settings.agents.items():
        tools = [
            f"{tool.spec.name}{' (read-only)' * tool.read_only}" for path in agent.tools for tool in load_tools(path)
        ]
        yield Finding("ok", f"Agent {name}", f"tools: {', '.join([*tools, *agent.agents]) or 'none'}")
        if agent.knowledge:
            knowledge = open_knowledge(name, agent.knowledge)
            await knowledge.search("")
            for path, cause in knowledge.unreadable.items():
                yield Finding(
                    "FAIL", f"Agent {name}", f"{path.name}: {cause}", "Replace or remove that knowledge file."
                )
        for label, server in agent.mcp.items():
            yield await _check_mcp(label, server)


async def tools_by_agent(settings: Settings) -> dict[str, list[ToolSpec]]:
    """As each agent's model is sent them. Settings that do not load are `check_agents`' to report."""
    with suppress(UserError), tempfile.TemporaryDirectory() as folder:
        async with Store.scratch(Path(folder)) as store, wiring.open_pipeline(settings, store, []) as pipeline:
            loops = {name: agent for name, agent in pipeline.runner.agents.items() if isinstance(agent, ModelLoop)}
            return {name: [tool.spec for tool in await loop.toolbox.offered()] for name, loop in loops.items()}
    return {}


async def _check_mcp(label: str, settings: McpSettings) -> Finding:
    subject = f"MCP server {label}"
    async with AsyncExitStack() as stack:
        server = open_mcp(label, settings, stack)
        tools = await server.tools()
    if server.problem:
        fix = (
            "Run its command by hand to see why."
            if settings.command
            else "Check its url and headers, and that it runs."
        )
        return Finding("FAIL", subject, server.problem, fix)
    if unknown := [name for name in [*(settings.tools or []), *settings.read_only] if name not in server.names]:
        return Finding(
            "FAIL", subject, f"it has no tool named {unknown[0]}", f"Its tools are: {', '.join(server.names)}."
        )
    return Finding("ok", subject, ", ".join(f"{tool.spec.name}{' (read-only)' * tool.read_only}" for tool in tools))
