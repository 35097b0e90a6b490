"""Holds the tools of the OpenAI Agents SDK's agents, and counts their tokens."""

import copy
import inspect
import json
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

import agents
from agents import Agent, FunctionTool, Handoff, RunContextWrapper, Tool
from agents.function_schema import function_schema
from agents.tool import (
    invoke_function_tool,
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext
from pydantic import BaseModel

from midrun.agent.handlers.adapter import Adapter, named_by
from midrun.agent.handlers.attempt import Attempt, current_attempt
from midrun.agent.handlers.held_call import Instead, Wish
from midrun.agent.tools.base import OutcomeUnknown
from midrun.memory.values import Usage
from midrun.tool_decorator import NothingDone

WITHOUT_EFFECTS = (
    agents.WebSearchTool,
    agents.FileSearchTool,
    agents.CodeInterpreterTool,
    agents.ImageGenerationTool,
    agents.ToolSearchTool,
)


def reachable(first: list[Agent[Any]], *, through_tools: bool) -> list[Agent[Any]]:
    found = list(first)
    for agent in found:  # The list grows.
        others = [*map(target_of, agent.handoffs)]
        for tool in agent.tools if through_tools else ():
            others += [_consulted_by(tool), *named_by(getattr(tool, "__wrapped__", None), Agent)]
        for other in others:
            found += [other] if other and not any(other is each for each in found) else []
    return found


def target_of(handoff: Agent[Any] | Handoff[Any, Any]) -> Any:
    """None for a handoff that chooses its agent only when it is made."""
    return handoff if isinstance(handoff, Agent) else handoff._agent_ref and handoff._agent_ref()


def _consulted_by(tool: Tool) -> Any:
    """The SDK has no public way back from `as_tool` to the agent."""
    return tool._agent_instance if isinstance(tool, FunctionTool) else None


def can_hold(tool: Tool, adapter: Adapter) -> bool:
    """Or need not."""
    return isinstance(tool, (FunctionTool, *WITHOUT_EFFECTS)) or adapter.is_read_only(tool.name)


def hold(agent: Agent[Any]) -> None:
    """On the agent itself, since `as_tool` and handoffs are bound to that very object."""
    if "get_all_tools" in vars(agent):
        return
    plain = agent.get_all_tools

    async def held(run_context: RunContextWrapper[Any]) -> list[Tool]:
        tools = await plain(run_context)
        if (attempt := current_attempt.get()) is None:
            return tools
        current_meter.get().watch(run_context.usage, agent)
        for tool in tools:
            if not can_hold(tool, attempt.adapter):
                attempt.refuse(attempt.adapter.cannot_hold(tool.name))
        return [_gated(tool, attempt, agent) if isinstance(tool, FunctionTool) else tool for tool in tools]

    vars(agent)["get_all_tools"] = held
    for handoff in agent.handoffs:
        if isinstance(handoff, Handoff) and target_of(handoff) is None:
            _hold_choice(handoff)


def _hold_choice(handoff: Handoff[Any, Any]) -> None:
    plain = handoff.on_invoke_handoff

    async def held(context: RunContextWrapper[Any], arguments: str) -> Any:
        for agent in reachable([chosen := await plain(context, arguments)], through_tools=True):
            hold(agent)
        return chosen

    handoff.on_invoke_handoff = held


class Meter:
    """Each run of the SDK, a nested one too, adds up its tokens in an object that its tools are shown."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._sums: dict[int, agents.Usage] = {}
        self._counted = Usage()

    def watch(self, usage: agents.Usage, agent: Agent[Any]) -> None:
        self._sums[id(usage)] = usage
        self.count(agent.model if isinstance(agent.model, str) else getattr(agent.model, "model", None))

    def count(self, model: str | None = None) -> None:
        before, self._counted = self._counted, Usage()
        for each in self._sums.values():
            self._counted.add(Usage(each.input_tokens, each.output_tokens, each.input_tokens_details.cached_tokens))
        more = {name: value - getattr(before, name) for name, value in vars(self._counted).items()}
        self._attempt.count(model, Usage(**more))


current_meter: ContextVar[Meter] = ContextVar("meter")


def _gated(tool: FunctionTool, attempt: Attempt, agent: Agent[Any]) -> FunctionTool:
    """The SDK turns errors and timeouts into results, after which nobody could tell that the outcome is unknown."""
    raising = set_function_tool_failure_error_function(copy.copy(tool), None)
    raising.timeout_seconds = None

    async def call(context: ToolContext[Any], arguments: str) -> Any:
        async def invoke() -> Any:
            try:
                output = await invoke_function_tool(function_tool=raising, context=context, arguments=arguments)
            except NothingDone:
                raise
            except Exception as error:
                told = await maybe_invoke_function_tool_failure_error_function(
                    function_tool=tool, context=context, error=error
                )
                raise OutcomeUnknown(told or f"The tool failed: {type(error).__name__}") from error
            return await _guarded(tool, agents.ToolOutputGuardrailData(context, agent, output), attempt)

        try:
            given = json.loads(arguments or "{}")
            if not isinstance(given, dict):
                raise ValueError("they are not a JSON object")
            function = getattr(tool, "__wrapped__", None)
            parsed = given | _parsed(function, given) if function else given
        except ValueError as error:
            return f"Invalid arguments: {error}"
        current_meter.get().count()
        rule = tool.needs_approval
        wish = Wish(
            context.tool_call_id,
            tool.name,
            given,
            invoke,
            function,
            parsed,
            needs_approval=await _awaited(rule(context, given, context.tool_call_id)) if callable(rule) else rule,
            only_consults=_consulted_by(tool) is not None,
            timeout=tool.timeout_seconds,
            content_of=_content_of,
        )
        outcome = await attempt.call(wish)
        return outcome.text if isinstance(outcome, Instead) else outcome

    gated = copy.copy(tool)
    gated.on_invoke_tool, gated.needs_approval = call, False
    gated.timeout_seconds = gated.tool_output_guardrails = None
    return gated


def _parsed(function: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    """Raises ValueError. Arguments that the function would refuse must not ask for approval, or count as an effect."""
    return dict(_arguments_model(function).model_validate(arguments))


@lru_cache(1000)
def _arguments_model(function: Any) -> type[BaseModel]:
    return function_schema(function, use_docstring_info=False, strict_json_schema=False).params_pydantic_model


async def _guarded(tool: FunctionTool, data: agents.ToolOutputGuardrailData, attempt: Attempt) -> Any:
    """Before the result is recorded, or a later turn would be shown what a guardrail has kept from this one."""
    for guardrail in tool.tool_output_guardrails or ():
        behavior = (await guardrail.run(data)).behavior
        if behavior["type"] == "reject_content":
            return behavior["message"]
        if behavior["type"] == "raise_exception":
            attempt.refuse(f"the guardrail {guardrail.get_name()} has stopped the result of {tool.name}")
    return data.output


def _content_of(returned: Any) -> object:
    def plain(part: Any) -> object:
        if isinstance(part, agents.ToolOutputImage | agents.ToolOutputFileContent):
            return f"[{part.type}]"  # Its bytes would fill the record.
        return part.text if isinstance(part, agents.ToolOutputText) else part

    return [*map(plain, returned)] if isinstance(returned, list) else plain(returned)


async def _awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value
