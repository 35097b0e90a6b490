"""Checks of the agents' own set-up: tools, knowledge and MCP servers. No language model is called."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from midrun import wiring
from midrun.agent.knowledge.local_embedder import download_bytes
from midrun.agent.knowledge.settings import EmbeddingSettings
from midrun.agent.loop.model_loop import ModelLoop
from midrun.agent.models.base import ToolSpec
from midrun.common.finding import Finding
from midrun.common.trouble import Outage
from midrun.errors import UserError
from midrun.memory.store import Store
from midrun.settings import McpSettings, Settings
from midrun.toolfiles import load_tools
from midrun.wiring.agents import open_mcp
from midrun.wiring.knowledge import KnowledgeBuilder, open_embedder


async def check_agents(settings: Settings) -> AsyncIterator[Finding]:
    try:
        with tempfile.TemporaryDirectory() as folder:
            async with Store.scratch(Path(folder)) as store, wiring.open_pipeline(settings, store, []):
                yield Finding("ok", "Settings", "valid")
    except UserError as error:
        yield Finding("FAIL", "Settings", str(error), "Mend that file or setting.")
        return
    for name, agent in settings.agents.items():
        if agent.handler:  # The pipeline has loaded it, and it uses nothing of what is checked below.
            yield Finding("ok", f"Agent {name}", "its handler loads")
            continue
        tools = [
            f"{tool.spec.name}{' (read-only)' * tool.read_only}" for path in agent.tools for tool in load_tools(path)
        ]
        yield Finding("ok", f"Agent {name}", f"tools: {', '.join([*tools, *agent.agents]) or 'none'}")
        async for finding in _check_knowledge(settings, name):
            yield finding
        for label, server in agent.mcp.items():
            yield await _check_mcp(label, server)
    if any(agent.knowledge and not agent.handler for agent in settings.agents.values()):
        yield await _check_embeddings(settings.embeddings)


async def tools_by_agent(settings: Settings) -> dict[str, list[ToolSpec]]:
    """As each agent's model is sent them. Settings that do not load are `check_agents`' to report."""
    with suppress(UserError), tempfile.TemporaryDirectory() as folder:
        async with Store.scratch(Path(folder)) as store, wiring.open_pipeline(settings, store, []) as pipeline:
            loops = {name: agent for name, agent in pipeline.runner.agents.items() if isinstance(agent, ModelLoop)}
            return {name: [tool.spec for tool in await loop.toolbox.offered()] for name, loop in loops.items()}
    return {}


async def _check_knowledge(settings: Settings, agent: str) -> AsyncIterator[Finding]:
    if (folder := KnowledgeBuilder(settings, AsyncExitStack()).folder(agent)) is None:
        return
    await folder.refresh()
    subject, passages = f"Knowledge of {agent}", folder.index.passages
    counts = f"passages: {len(passages)}, from files: {len({passage.source for passage in passages})}"
    yield (
        Finding("ok", subject, counts) if passages else Finding("note", subject, f"{folder.path} has nothing to search")
    )
    for path, skipped in folder.skipped.items():
        text = f"{path.relative_to(folder.path)} is {'partly ' * skipped.is_partial}skipped: {skipped.cause}"
        if skipped.is_fault:
            yield Finding("FAIL", subject, text, "Replace or remove that knowledge file.")
        else:
            yield Finding("note", subject, text)


async def _check_embeddings(settings: EmbeddingSettings) -> Finding:
    subject = "Embeddings"
    if settings.is_local and (size := download_bytes(settings.model)) != 0:
        text = f"{settings.model} is downloaded at first use" + (f" ({size / 1e9:.1f} GB)" if size else "")
        return Finding("note", subject, text, "Until it is there, a server searches knowledge by its words alone.")
    async with AsyncExitStack() as stack:
        if (embedder := open_embedder(settings, stack)) is None:
            return Finding("note", subject, "switched off, so knowledge is searched by its words alone")
        try:
            await embedder.embed(["Hello"])
        except Outage as outage:
            return Finding(
                "FAIL", subject, str(outage), "Until that is mended, knowledge is searched by its words alone."
            )
    return Finding("ok", subject, f"{settings.model} answers")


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
    named = [*(settings.tools or []), *settings.read_only, *settings.approve]
    if unknown := [name for name in named if name not in server.names]:
        return Finding(
            "FAIL", subject, f"it has no tool named {unknown[0]}", f"Its tools are: {', '.join(server.names)}."
        )
    return Finding("ok", subject, ", ".join(f"{tool.spec.name}{' (read-only)' * tool.read_only}" for tool in tools))
