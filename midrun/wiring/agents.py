"""Builds the agents that the settings describe."""

import inspect
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from midrun.agent.agents import Agent
from midrun.agent.handlers.adapter import Adapter
from midrun.agent.handlers.framework_agent import FrameworkAgent
from midrun.agent.handlers.function_agent import FunctionAgent
from midrun.agent.loop import delegate
from midrun.agent.loop.briefing import Briefing
from midrun.agent.loop.builtin_responder import BuiltinResponder
from midrun.agent.loop.model_loop import ModelLoop
from midrun.agent.loop.model_responder import ModelResponder
from midrun.agent.loop.prompts import MAX_IMAGES, Limits, Prompts
from midrun.agent.loop.summary import Summarizer
from midrun.agent.models.base import Model
from midrun.agent.models.daily_cap import CappedModel, DailyCap
from midrun.agent.models.metered import MeteredModel
from midrun.agent.models.settings import ModelSettings
from midrun.agent.notices import Notices
from midrun.agent.tools import hand_to_person, withdraw
from midrun.agent.tools.base import Tool, Toolbox, ToolSource
from midrun.errors import UserError
from midrun.intake.health import Health
from midrun.memory.database import Database
from midrun.settings import AgentSettings, McpSettings, Settings
from midrun.toolfiles import load_handler, load_tools

if TYPE_CHECKING:
    from midrun.agent.tools.mcp_server import McpServer

from midrun.wiring.knowledge import KnowledgeBuilder

OpenModel = Callable[[ModelSettings, AsyncExitStack], Model]

PASSAGE_TOKENS = 3000


class AgentBuilder:
    def __init__(
        self,
        settings: Settings,
        db: Database,
        prompts: Prompts,
        notices: Notices,
        health: Health,
        knowledge: KnowledgeBuilder,
        stack: AsyncExitStack,
        open_model: OpenModel,
    ) -> None:
        self._open_model = open_model
        self._settings = settings
        self._db = db
        self._hours = settings.hours
        self._prompts = prompts
        self._notices = notices
        self._health = health
        self._knowledge = knowledge
        self._stack = stack
        self._load_tools: Callable[[Path], list[Tool]] = cache(load_tools)
        self._responders: list[tuple[ModelSettings, ModelResponder]] = []
        self._as_tools: dict[str, Tool] = {}

    def build(self, name: str) -> Agent:
        """The agents that this one uses as tools must have been built."""
        settings = self._settings.agents[name]
        if (handler := handler_of(settings)) is None:
            return self._model_loop(name)
        if isinstance(handler, Adapter):
            handler.open()
            model, breaker = self._settings.model_of(name), self._health.breaker(f"model of {name}")
            briefing = partial(Briefing, self._hours)
            cap = DailyCap(self._db, model.name or "default", model.daily_tokens) if model.daily_tokens else None
            return FrameworkAgent(
                handler, self._prompts, model, cap, breaker, briefing, settings.max_steps, settings.timeout
            )
        if not (inspect.iscoroutinefunction(handler) or inspect.iscoroutinefunction(type(handler).__call__)):
            raise UserError(f"agents.{name}.handler must be an async function that takes a midrun.Run, or an adapter")
        return FunctionAgent(handler, settings.max_steps, settings.timeout)

    def _model_loop(self, name: str) -> ModelLoop:
        settings, model = self._settings.agents[name], self._settings.model_of(name)
        knowledge = self._knowledge.build(name)
        tools = [tool for path in settings.tools for tool in self._load_tools(path)]
        tools += [self._as_tools[other] for other in settings.agents]
        tools += [knowledge.as_tool()] if knowledge else []
        tools += [hand_to_person.TOOL] if settings.handoff else []
        asks = any(tool.needs_approval for tool in tools) or any(server.approve for server in settings.mcp.values())
        tools += [withdraw.TOOL] if asks else []
        names = [tool.spec.name for tool in tools]
        if twice := next((each for each in names if names.count(each) > 1), None):
            raise UserError(f"agents.{name}: two tools are named {twice}")
        sources: list[ToolSource] = [open_mcp(label, server, self._stack) for label, server in settings.mcp.items()]
        responder = self._responder(model) if model.is_named else None
        agent = ModelLoop(
            name,
            responder or BuiltinResponder(knowledge, self._notices),
            settings.instructions,
            Toolbox(tools, sources) if responder else Toolbox(),
            Summarizer(responder) if responder else None,
            settings.max_steps,
            settings.timeout,
            model.retries,
            partial(Briefing, self._hours, knowledge, min(model.request_tokens // 4, PASSAGE_TOKENS))
            if responder
            else None,
            knowledge.headings if knowledge else list,
        )
        self._as_tools[name] = delegate.as_tool(agent, settings.description or settings.instructions[:500])
        return agent

    def _responder(self, settings: ModelSettings) -> ModelResponder:
        """Agents with the same model share its connections and its cap on concurrent calls."""
        for known, responder in self._responders:
            if known == settings:
                return responder
        model: Model = MeteredModel(self._open_model(settings, self._stack), settings)
        if settings.daily_tokens:
            model = CappedModel(model, DailyCap(self._db, model.name, settings.daily_tokens))
        limits = Limits(settings.request_tokens, MAX_IMAGES if settings.sees else 0)
        # Settings that differ can fail apart, even for one model.
        twins = sum(known.name == settings.name for known, _ in self._responders)
        breaker = self._health.breaker(f"model {model.name}" + f" ({twins + 1})" * bool(twins))
        responder = ModelResponder(model, self._prompts, limits, breaker)
        self._responders.append((settings, responder))
        return responder


def handler_of(settings: AgentSettings) -> Any:
    """Its file is run once."""
    if isinstance(settings.handler, str):
        settings.handler = load_handler(settings.handler)
    return settings.handler


def open_mcp(name: str, settings: McpSettings, stack: AsyncExitStack) -> "McpServer":
    from midrun.agent.tools.mcp_server import (  # The SDK is slow to import, and most agents need none.
        McpOptions,
        McpServer,
    )

    env = {key: value.get_secret_value() for key, value in settings.env.items()}
    headers = {key: value.get_secret_value() for key, value in settings.headers.items()}
    server = McpServer(
        McpOptions(
            name,
            settings.command,
            settings.args,
            env,
            settings.cwd,
            settings.url,
            headers,
            settings.tools,
            settings.read_only,
            settings.timeout,
            settings.approve,
        )
    )
    stack.push_async_callback(server.close)
    return server
