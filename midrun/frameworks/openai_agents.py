"""An agent of the OpenAI Agents SDK as midrun's."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from typing import Any, Unpack

import agents
from agents import Agent, RunConfig, RunContextWrapper, Runner
from openai.types.responses import ResponseFunctionToolCall

from midrun.agent.handlers.adapter import Adapter, Inventory, Options, Turn, for_run, plain_text
from midrun.agent.handlers.attempt import Attempt
from midrun.agent.models.base import Image, UserTurn
from midrun.agent.models.wire_calls import wire_arguments
from midrun.errors import UserError
from midrun.frameworks.openai_agents_gate import Meter, can_hold, current_meter, hold, reachable, target_of
from midrun.memory.values import ToolCall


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
        found = reachable([self._agent, *self.nested], through_tools=True)
        for agent in found:
            hold(agent)
        tools = [tool for agent in found for tool in agent.tools]
        for tool in tools:
            if not can_hold(tool, self):
                raise UserError(self.cannot_hold(tool.name))
        is_open = any(agent.mcp_servers or None in map(target_of, agent.handoffs) for agent in found)
        return Inventory({tool.name: getattr(tool, "__wrapped__", None) for tool in tools}, not is_open)

    async def answer(self, attempt: Attempt, turns: list[Turn]) -> object:
        current_meter.set(meter := Meter(attempt))
        options: dict[str, Any] = {"max_turns": None} | self._run_options  # `max_steps` is the limit.
        items = [item for turn in turns for item in _items(turn)]
        context = await for_run(self._context, attempt.run)
        try:
            result = await Runner.run(self._agent, items, context=context, run_config=self._config, **options)
        finally:
            meter.count()
        return result.final_output

    async def make(self, attempt: Attempt, call: ToolCall) -> None:
        current_meter.set(Meter(attempt))
        context = await for_run(self._context, attempt.run)
        owners = [
            agent
            for agent in reachable([self._agent], through_tools=False)
            if any(tool.name == call.name for tool in await agent.get_all_tools(RunContextWrapper(context)))
        ]
        if len(owners) == 1:  # Among namesakes, only the model knows which it meant.
            config = replace(self._config, model=_Calling(call), input_guardrails=None)
            owner = owners[0].clone(input_guardrails=[])  # They have passed the messages that led to the call.
            hold(owner)
            await Runner.run(owner, call.name, context=context, run_config=config, max_turns=1)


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
