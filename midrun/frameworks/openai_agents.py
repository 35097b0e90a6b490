"""An agent of the OpenAI Agents SDK as midrun's."""

import copy
import inspect
import json
from collections.abc import AsyncIterator, Iterator
from contextvars import ContextVar
from dataclasses import replace
from functools import lru_cache
from typing import Any, Unpack

import agents
from agents import Agent, FunctionTool, Handoff, RunConfig, RunContextWrapper, Runner, Tool
from agents.function_schema import function_schema
from agents.tool import (
    invoke_function_tool,
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext
from openai.types.responses import ResponseFunctionToolCall
from pydantic import BaseModel

from midrun.agent.handlers.adapter import Adapter, Inventory, Options, Turn, for_run, named_by, plain_text
from midrun.agent.handlers.attempt import Attempt, current_attempt
from midrun.agent.handlers.held_call import Instead, Wish
from midrun.agent.models.base import Image, UserTurn
from midrun.agent.models.wire_calls import wire_arguments
from midrun.agent.tools.base import OutcomeUnknown
from midrun.errors import UserError
from midrun.memory.values import ToolCall, Usage
from midrun.tool_decorator import NothingDone

WITHOUT_EFFECTS = (
    agents.WebSearchTool,
    agents.FileSearchTool,
    agents.CodeInterpreterTool,
    agents.ImageGenerationTool,
    agents.ToolSearchTool,
)


def from_openai_agents(
    agent: Agent[Any], *, context: Any = None, run_options: dict[str, Any] | None = None, **options: Unpack[Options]
) -> Adapter:
    """`context` is a value, or a function of the `midrun.Run`. `run_options` go to `Runner.run`."""
    if not isinstance(agent, Agent):
        raise UserError(f"from_openai_agents takes an agents.Agent, not {type(agent).__name__}")
    if kept := (run_options or {}).keys() & {"session", "conversation_id", "previous_response_id"}:
        raise UserError(f"run_options: midrun keeps the conversation, so leave {kept.pop()} out")
    return _OpenAiAgents(agent, context, run_options or {}, options)


class _OpenAiAgents(Adapter):
    def __init__(self, agent: Agent[Any], context: Any, run_options: dict[str, Any], options: Options) -> None:
        super().__init__(agent.name, options)
        self._agent = agent
        self._context = context
        self._run_options = dict(run_options)
        config = self._run_options.pop("run_config", None) or {}
        self._config: RunConfig = RunConfig(**config) if isinstance(config, dict) else config

    def hold_tools(self) -> Inventory:
        found = _reachable([self._agent, *self.nested], through_tools=True)
        for agent in found:
            _hold(agent)
        tools = [tool for agent in found for tool in agent.tools]
        for tool in tools:
            if not (isinstance(tool, (FunctionTool, *WITHOUT_EFFECTS)) or self.is_read_only(tool.name)):
                raise UserError(self.cannot_hold(tool.name))
        is_open = any(agent.mcp_servers or None in map(_target, agent.handoffs) for agent in found)
        return Inventory({tool.name: getattr(tool, "__wrapped__", None) for tool in tools}, not is_open)

    async def answer(self, attempt: Attempt, turns: list[Turn]) -> object:
        _meter.set(meter := _Meter(attempt))
        options: dict[str, Any] = {"max_turns": None} | self._run_options  # `max_steps` is the limit.
        items = [item for turn in turns for item in _items(turn)]
        context = await for_run(self._context, attempt.run)
        try:
            result = await Runner.run(self._agent, items, context=context, run_config=self._config, **options)
        finally:
            meter.count()
        return result.final_output

    async def make(self, attempt: Attempt, call: ToolCall) -> None:
        _meter.set(_Meter(attempt))
        context = await for_run(self._context, attempt.run)
        owners = [
            agent
            for agent in _reachable([self._agent], through_tools=False)
            if any(tool.name == call.name for tool in await agent.get_all_tools(RunContextWrapper(context)))
        ]
        if len(owners) == 1:  # Among namesakes, only the model knows which it meant.
            config = replace(self._config, model=_Calling(call), input_guardrails=None)
            owner = owners[0].clone(input_guardrails=[])  # They have passed the messages that led to the call.
            _hold(owner)
            await Runner.run(owner, call.name, context=context, run_config=config, max_turns=1)


def _reachable(first: list[Agent[Any]], *, through_tools: bool) -> list[Agent[Any]]:
    found = list(first)
    for agent in found:  # The list grows.
        others = [*map(_target, agent.handoffs)]
        for tool in agent.tools if through_tools else ():
            others += [_consulted_by(tool), *named_by(getattr(tool, "__wrapped__", None), Agent)]
        for other in others:
            found += [other] if other and not any(other is each for each in found) else []
    return found


def _target(handoff: Agent[Any] | Handoff[Any, Any]) -> Any:
    """None for a handoff that chooses its agent only when it is made."""
    return handoff if isinstance(handoff, Agent) else handoff._agent_ref and handoff._agent_ref()


def _consulted_by(tool: Tool) -> Any:
    """The SDK has no public way back from `as_tool` to the agent."""
    return tool._agent_instance if isinstance(tool, FunctionTool) else None


def _hold(agent: Agent[Any]) -> None:
    """On the agent itself, since `as_tool` and handoffs are bound to that very object."""
    if "get_all_tools" in vars(agent):
        return
    plain = agent.get_all_tools

    async def held(run_context: RunContextWrapper[Any]) -> list[Tool]:
        tools = await plain(run_context)
        if (attempt := current_attempt.get()) is None:
            return tools
        _meter.get().watch(run_context.usage, agent)
        for tool in tools:
            if not (isinstance(tool, (FunctionTool, *WITHOUT_EFFECTS)) or attempt.adapter.is_read_only(tool.name)):
                attempt.refuse(attempt.adapter.cannot_hold(tool.name))
        return [_gated(tool, attempt, agent) if isinstance(tool, FunctionTool) else tool for tool in tools]

    vars(agent)["get_all_tools"] = held
    for handoff in agent.handoffs:
        if isinstance(handoff, Handoff) and _target(handoff) is None:
            _hold_choice(handoff)


def _hold_choice(handoff: Handoff[Any, Any]) -> None:
    plain = handoff.on_invoke_handoff

    async def held(context: RunContextWrapper[Any], arguments: str) -> Any:
        for agent in _reachable([chosen := await plain(context, arguments)], through_tools=True):
            _hold(agent)
        return chosen

    handoff.on_invoke_handoff = held


class _Meter:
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


_meter: ContextVar[_Meter] = ContextVar("meter")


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
        _meter.get().count()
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


class _Calling(agents.Model):
    """Stands for the model that has asked for a call."""

    def __init__(self, call: ToolCall) -> None:
        self._call = call

    async def get_response(self, *_: Any, **__: Any) -> agents.ModelResponse:
        return agents.ModelResponse([ResponseFunctionToolCall(**_call_item(self._call))], agents.Usage(), None)

    def stream_response(self, *_: Any, **__: Any) -> AsyncIterator[Any]:
        raise NotImplementedError


def _items(turn: Turn) -> Iterator[Any]:
    if isinstance(turn, UserTurn):
        parts = [
            {"type": "input_image", "image_url": each.data_url, "detail": "auto"}
            if isinstance(each, Image)
            else {"type": "input_text", "text": each}
            for each in turn.parts
        ]
        yield {"role": "user", "content": plain_text(turn) or parts}
        return
    if turn.text:
        yield {"role": "assistant", "content": turn.text}
    yield from map(_call_item, turn.calls)
    yield from ({"type": "function_call_output", "call_id": each.id, "output": each.result} for each in turn.calls)


def _call_item(call: ToolCall) -> dict[str, Any]:
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": wire_arguments(call)}


async def _awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value
