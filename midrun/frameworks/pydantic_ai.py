"""A pydantic-ai agent as midrun's."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Unpack

from pydantic_ai import Agent, RunContext, ToolDefinition, exceptions, messages
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, ReinjectSystemPrompt
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.native_tools import MCPServerTool
from pydantic_ai.toolsets import FunctionToolset
from pydantic_ai.toolsets.function import FunctionToolsetTool

from midrun.agent.handlers.adapter import Adapter, Inventory, Options, Turn, for_run, named_by, plain_text
from midrun.agent.handlers.attempt import Attempt, current_attempt
from midrun.agent.handlers.held_call import Instead, Wish
from midrun.agent.models.base import Image, UserTurn
from midrun.agent.models.wire_calls import wire_arguments
from midrun.agent.tools.base import OutcomeUnknown
from midrun.errors import UserError
from midrun.memory.values import ToolCall, Usage
from midrun.tool_decorator import NothingDone

TIMED_OUT = "Timed out after"
"""How the framework begins the retry that it asks for after a tool's own timeout."""


def from_pydantic_ai(
    agent: Agent[Any, Any], *, deps: Any = None, run_options: dict[str, Any] | None = None, **options: Unpack[Options]
) -> Adapter:
    """`deps` is a value, or a function of the `midrun.Run`. `run_options` go to `agent.run`."""
    if not isinstance(agent, Agent):
        raise UserError(f"from_pydantic_ai takes a pydantic_ai.Agent, not {type(agent).__name__}")
    return _PydanticAi(agent, deps, run_options or {}, options)


class _PydanticAi(Adapter):
    def __init__(self, agent: Agent[Any, Any], deps: Any, run_options: dict[str, Any], options: Options) -> None:
        super().__init__(agent.name, options)
        self._agent = agent
        self._deps = deps
        self._run_options = run_options

    def hold_tools(self) -> Inventory:
        agents = [self._agent, *self.nested]
        for agent in agents:  # The list grows as nested agents are found.
            _hold(agent)
            for function in _functions(agent).values():
                agents += [each for each in named_by(function, Agent) if not any(each is known for known in agents)]
        toolsets = [each for agent in agents for each in agent.toolsets]
        is_complete = all(isinstance(each, FunctionToolset) for each in toolsets)
        is_complete &= not self._run_options.keys() & {"toolsets", "capabilities"}
        return Inventory({name: each for agent in agents for name, each in _functions(agent).items()}, is_complete)

    async def answer(self, attempt: Attempt, turns: list[Turn]) -> object:
        return await self._run(attempt, [message for turn in turns for message in _messages(turn)])

    async def make(self, attempt: Attempt, call: ToolCall) -> None:
        asked = messages.ModelRequest([messages.UserPromptPart("\n".join(each.text for each in attempt.run.messages))])
        await self._run(attempt, [asked, messages.ModelResponse([_call_part(call)])], _NoModel())

    async def _run(
        self, attempt: Attempt, history: list[messages.ModelMessage], *more: AbstractCapability[Any]
    ) -> object:
        given = self._run_options
        options: dict[str, Any] = {
            "infer_name": False,
            **given,
            "message_history": history,
            "deps": await for_run(self._deps, attempt.run),
            # Given a history, the framework takes the agent's `system_prompt` to be in it.
            "capabilities": [*given.get("capabilities", ()), ReinjectSystemPrompt(), *more],
        }
        return (await self._agent.run(**options)).output


def _hold(agent: Agent[Any, Any]) -> None:
    """On the agent itself, since a tool runs a nested one with arguments of its own."""
    plain = agent.iter

    def held(*arguments: Any, capabilities: Any = None, **options: Any) -> Any:
        if attempt := current_attempt.get():
            capabilities = [*(capabilities or ()), _Gate(attempt)]
        return plain(*arguments, capabilities=capabilities, **options)

    vars(agent).setdefault("iter", held)


class _Gate(AbstractCapability[Any]):
    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._need_approval: set[str] = set()

    def get_ordering(self) -> CapabilityOrdering:
        """So that the result is recorded as the agent's other capabilities leave it."""
        return CapabilityOrdering(position="outermost")

    async def prepare_tools(self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]) -> list[ToolDefinition]:
        self._need_approval |= {each.name for each in tool_defs if each.kind == "unapproved"}
        return [replace(each, kind="function") if each.kind == "unapproved" else each for each in tool_defs]

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: Any
    ) -> messages.ModelResponse:
        for tool in request_context.model_request_parameters.native_tools:
            if isinstance(tool, MCPServerTool) and not self._attempt.adapter.is_read_only(tool.id):
                self._attempt.refuse(self._attempt.adapter.cannot_hold(tool.id))
        response: messages.ModelResponse = await handler(request_context)
        used = response.usage
        self._attempt.count(ctx.model.model_name, Usage(used.input_tokens, used.output_tokens, used.cache_read_tokens))
        return response

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: messages.ToolCallPart, tool_def: ToolDefinition, args: Any, handler: Any
    ) -> Any:
        name, function = call.tool_name, _function_of(ctx, call.tool_name)

        async def invoke() -> Any:
            try:
                return await handler(args)
            except exceptions.SkipToolExecution as skipped:
                return skipped.result
            except (exceptions.ApprovalRequired, exceptions.CallDeferred):
                self._attempt.refuse(f"{name} defers its call, which midrun cannot resume: name it in `approve`")
            except (exceptions.ModelRetry, exceptions.ToolRetryError, exceptions.ToolRetriesExceeded) as error:
                retry = str(error.__cause__ or error)
                is_refusal = function and not retry.startswith(TIMED_OUT)  # An MCP server's errors come this way too.
                raise NothingDone(retry) if is_refusal else OutcomeUnknown(retry) from None

        wish = Wish(
            call.tool_call_id,
            name,
            call.args_as_dict(),
            invoke,
            function,
            parsed=call.args_as_dict() | args,
            needs_approval=name in self._need_approval,
            content_of=_content_of,
        )
        outcome = await self._attempt.call(wish)
        return outcome.text if isinstance(outcome, Instead) else outcome


class _NoModel(AbstractCapability[Any]):
    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        raise LookupError("the agent itself has no such tool")


def _functions(agent: Agent[Any, Any]) -> dict[str, object]:
    leaves: list[object] = []
    for toolset in agent.toolsets:
        toolset.apply(leaves.append)
    toolsets = [each for each in leaves if isinstance(each, FunctionToolset)]
    return {name: tool.function for toolset in toolsets for name, tool in toolset.tools.items()}


def _function_of(ctx: RunContext[Any], name: str) -> object:
    """By the tool itself, since a toolset may have renamed it. None for one that is no Python function."""
    tool: Any = (ctx.tool_manager.tools or {}).get(name) if ctx.tool_manager else None
    while hasattr(tool, "source_tool"):
        tool = tool.source_tool
    schema = getattr(tool.call_func, "__self__", None) if isinstance(tool, FunctionToolsetTool) else None
    return getattr(schema, "function", None)


def _content_of(returned: Any) -> object:
    value = returned.return_value if isinstance(returned, messages.ToolReturn) else returned
    parts = value if isinstance(value, list) else [value]
    if any(isinstance(each, messages.BinaryContent) for each in parts):  # Its bytes would fill the record.
        return [f"[{each.media_type}]" if isinstance(each, messages.BinaryContent) else each for each in parts]
    return value


def _messages(turn: Turn) -> Iterator[messages.ModelMessage]:
    if isinstance(turn, UserTurn):
        parts = [
            messages.BinaryContent.from_data_uri(each.data_url) if isinstance(each, Image) else each
            for each in turn.parts
        ]
        yield messages.ModelRequest([messages.UserPromptPart(plain_text(turn) or parts)])
        return
    yield messages.ModelResponse([*[messages.TextPart(turn.text)] * bool(turn.text), *map(_call_part, turn.calls)])
    if turn.calls:
        yield messages.ModelRequest([messages.ToolReturnPart(each.name, each.result, each.id) for each in turn.calls])


def _call_part(call: ToolCall) -> messages.ToolCallPart:
    return messages.ToolCallPart(call.name, wire_arguments(call), call.id)
