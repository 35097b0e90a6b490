"""A LangGraph graph with `messages` in its state, such as `create_agent` makes, as midrun's agent."""

import asyncio
import threading
from collections.abc import Iterator
from functools import partial
from typing import Any, Unpack

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage, convert_to_messages
from langchain_core.outputs import LLMResult
from langchain_core.runnables.config import merge_configs
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp, ParentCommand
from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command
from pydantic import BaseModel, ValidationError

from midrun.agent.handlers.adapter import Adapter, Inventory, Options, Turn, for_run, named_by, plain_text
from midrun.agent.handlers.attempt import Attempt, current_attempt
from midrun.agent.handlers.held_call import Instead, Wish, running_call
from midrun.agent.models.base import Image, UserTurn
from midrun.agent.tools.base import OutcomeUnknown
from midrun.agent.tools.files import files_in
from midrun.errors import UserError
from midrun.memory.values import ToolCall, Usage
from midrun.tool_decorator import NothingDone

Graph = CompiledStateGraph[Any, Any, Any, Any]

INTERRUPTED = "the graph has called interrupt(), which midrun cannot resume: name the tool in `approve` instead"


def from_langgraph(
    graph: Graph, *, context: Any = None, state: Any = None, config: Any = None, **options: Unpack[Options]
) -> Adapter:
    """`context`, `config` and the `state` besides the messages are each a value, or a function of the `midrun.Run`."""
    if not isinstance(graph, CompiledStateGraph):
        raise UserError(f"from_langgraph takes a compiled graph, not {type(graph).__name__}")
    if "messages" not in graph.channels:
        raise UserError("from_langgraph needs a graph that has `messages` in its state")
    if graph.interrupt_before_nodes or graph.interrupt_after_nodes:
        raise UserError("midrun cannot resume a graph's interrupts: compile it without, and use `approve`")
    return _LangGraph(graph, context, state, config, options)


class _LangGraph(Adapter):
    def __init__(self, graph: Graph, context: Any, state: Any, config: Any, options: Options) -> None:
        super().__init__(graph.name, options)
        self._graph = graph.copy({"checkpointer": None})  # It would keep stale drafts, and each message twice.
        self._context = context
        self._state = state
        self._config = config
        self.tools: dict[str, BaseTool] = {}

    def hold_tools(self) -> Inventory:
        graphs, is_open = [self._graph, *self.nested], False
        for graph in graphs:  # The list grows as nested graphs are found.
            others: list[Any] = [each for _, each in graph.get_subgraphs()]
            for node in graph.nodes.values():
                code = [getattr(node.bound, name, None) for name in ("func", "afunc")]
                found = [node.bound] if isinstance(node.bound, ToolNode) else []
                for tool_node in found or [each for function in code for each in named_by(function, ToolNode)]:
                    is_open |= _hold(tool_node)
                    self.tools |= tool_node.tools_by_name
                    for tool in tool_node.tools_by_name.values():
                        others += named_by(_function_of(tool), CompiledStateGraph)
            for other in others:
                is_new = isinstance(other, CompiledStateGraph) and not any(other is each for each in graphs)
                graphs += [other] * is_new
        functions = {name: _function_of(tool) for name, tool in self.tools.items()}
        return Inventory(functions, bool(functions) and not is_open)

    async def answer(self, attempt: Attempt, turns: list[Turn]) -> object:
        state = await self._invoke(self._graph, attempt, [message for turn in turns for message in _messages(turn)])
        if state.get("__interrupt__"):
            attempt.refuse(INTERRUPTED)
        if self.reply:
            return state
        last = convert_to_messages(state["messages"][-1:])[0]
        return "" if isinstance(last, HumanMessage) else str(last.text)

    async def make(self, attempt: Attempt, call: ToolCall) -> None:
        nodes = [each.bound for each in self._graph.nodes.values()]
        owners = [each for each in nodes if isinstance(each, ToolNode) and call.name in each.tools_by_name]
        if len(owners) == 1:  # Among namesakes, only the model knows which it meant.
            builder = self._graph.builder
            only_tools = StateGraph(builder.state_schema, builder.context_schema).add_node("tools", owners[0])
            graph = only_tools.add_edge(START, "tools").compile(store=self._graph.store)
            asked = [HumanMessage(each.text) for each in attempt.run.messages]
            await self._invoke(graph.with_config(self._graph.config), attempt, [*asked, _calling("", [call])])

    async def _invoke(self, graph: Graph, attempt: Attempt, messages: list[BaseMessage]) -> Any:
        run = attempt.run
        config = merge_configs(await for_run(self._config, run), {"callbacks": [_Watch(attempt, self.tools)]})
        state = {**(await for_run(self._state, run) or {}), "messages": messages}
        return await graph.ainvoke(state, config, context=await for_run(self._context, run))


class _Watch(BaseCallbackHandler):
    """Counts tokens, and stops a tool with side effects that a node or an unknown graph runs past the gate."""

    raise_error = True
    run_inline = True

    def __init__(self, attempt: Attempt, tools: dict[str, BaseTool]) -> None:
        self._attempt = attempt
        self._tools = tools

    def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        for generations in response.generations:
            message = getattr(generations[0], "message", None)
            if isinstance(message, AIMessage) and (used := message.usage_metadata):
                cached = used.get("input_token_details", {}).get("cache_read") or 0
                usage = Usage(used["input_tokens"], used["output_tokens"], cached)
                self._attempt.count(message.response_metadata.get("model_name"), usage)

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **_: Any) -> None:
        name, held, adapter = serialized["name"], running_call.get(), self._attempt.adapter
        mark = adapter.mark_of(name, _function_of(self._tools.get(name)), 0)
        is_part_of_an_effect = held and not held.is_read_only
        if not ((held and held.call.name == name) or (not mark.approve and (mark.read_only or is_part_of_an_effect))):
            self._attempt.refuse(adapter.cannot_hold(name))


def _hold(node: ToolNode) -> bool:
    """On the node itself, since a tool's nested graph is bound to that very object. A compiled node has no public hook.

    Returns whether it has middleware of its own, which may bring further tools.
    """
    if "_midrun_has_middleware" not in vars(node):
        own, own_async = node._wrap_tool_call, node._awrap_tool_call
        vars(node)["_midrun_has_middleware"] = bool(own or own_async)
        vars(node)["_arun_one"] = partial(_run_one, node._arun_one, node)
        vars(node)["_run_one"] = partial(_run_one_in_thread, node._run_one, node)
    return bool(vars(node)["_midrun_has_middleware"])


def _run_one_in_thread(plain: Any, node: ToolNode, call: Any, *more: Any) -> Any:
    """A plain function has run a graph with `invoke`."""
    if (attempt := current_attempt.get()) is None:
        return plain(call, *more)
    if attempt.thread is threading.current_thread():
        attempt.refuse("an async node or tool has run tools with invoke(), which blocks midrun: use ainvoke()")
    return asyncio.run_coroutine_threadsafe(
        _run_one(partial(asyncio.to_thread, plain), node, call, *more), attempt.loop
    ).result()


async def _run_one(plain: Any, node: ToolNode, call: Any, *more: Any) -> Any:
    name = call["name"]
    attempt, tool = current_attempt.get(), node.tools_by_name.get(name)
    if attempt is None or not (tool or vars(node)["_midrun_has_middleware"]):
        return await plain(call, *more)

    async def invoke() -> Any:
        try:
            returned = await plain(call, *more)
        except ParentCommand as command:
            return command
        except GraphBubbleUp:
            attempt.refuse(INTERRUPTED)
        if isinstance(returned, ToolMessage) and returned.status == "error":
            is_unknown_tool = tool is None and "is not a valid tool" in returned.text
            raise NothingDone(returned.text) if is_unknown_tool else OutcomeUnknown(returned.text)
        return returned

    try:
        parsed = call["args"] | _parsed(tool, call["args"])
    except ValidationError as error:
        return ToolMessage(f"Invalid arguments: {error}", tool_call_id=call["id"], name=name, status="error")
    content_of = partial(_content_of, call["id"])
    outcome = await attempt.call(
        Wish(call["id"], name, call["args"], invoke, _function_of(tool), parsed, content_of=content_of)
    )
    if isinstance(outcome, ParentCommand):
        raise outcome
    return ToolMessage(outcome.text, tool_call_id=call["id"], name=name) if isinstance(outcome, Instead) else outcome


def _parsed(tool: BaseTool | None, arguments: dict[str, Any]) -> dict[str, Any]:
    """Arguments that the tool would refuse must not ask for approval, or count as an effect."""
    schema = tool.tool_call_schema if tool else None
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        return dict(schema.model_validate(arguments))
    return {}


def _function_of(tool: BaseTool | None) -> object:
    return getattr(tool, "coroutine", None) or getattr(tool, "func", None)


def _content_of(call_id: str, returned: Any) -> object:
    """A tool's artifact is not for the model, but the files in it are."""
    for each in returned if isinstance(returned, list) else [returned]:
        update = each.update if isinstance(each, Command) else [each]
        given = update.get("messages", []) if isinstance(update, dict) else update
        for message in given if isinstance(given, list) else [given]:
            if isinstance(message, ToolMessage) and message.tool_call_id == call_id:
                files = files_in(message.artifact)
                return [str(message.text), *files] if files else str(message.text)
    return None


def _messages(turn: Turn) -> Iterator[BaseMessage]:
    if isinstance(turn, UserTurn):
        parts: list[Any] = [
            {"type": "image_url", "image_url": {"url": each.data_url}}
            if isinstance(each, Image)
            else {"type": "text", "text": each}
            for each in turn.parts
        ]
        yield HumanMessage(plain_text(turn) or parts)
        return
    yield _calling(turn.text, turn.calls)
    yield from (ToolMessage(each.result, tool_call_id=each.id, name=each.name) for each in turn.calls)


def _calling(text: str, calls: list[ToolCall]) -> AIMessage:
    asked = [{"id": each.id, "name": each.name, "args": each.parsed_arguments or {}} for each in calls]
    return AIMessage(text, tool_calls=asked)
