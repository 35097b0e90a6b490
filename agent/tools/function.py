"""A Python function as a tool."""

import asyncio
import inspect
import logging
import math
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial
from typing import Any, get_args, get_type_hints

import anyio.to_thread
import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from midrun.agent.models.base import ToolSpec
from midrun.agent.tools.base import VALID_NAME, OutcomeUnknown, Scope, Tool, ToolFailed
from midrun.common.work_clock import queued
from midrun.tool_decorator import MARK, Caller, Mark, NothingDone
from midrun.values import File

THREADS_PER_TOOL = 64

log = logging.getLogger("midrun.tools")


def function_tool(function: Callable[..., Any]) -> Tool:
    """Raises ValueError, NameError or PydanticUserError if a model could not call it."""
    return _FunctionTool(function).as_tool()


def approval_rule(approve: bool | Callable[..., bool], arguments: Mapping[str, Any]) -> bool:
    """A rule takes any of the arguments by name, or all of them as one mapping. If it fails, a person decides."""
    if not callable(approve):
        return bool(approve)
    parameters = inspect.signature(approve).parameters
    try:
        if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
            return bool(approve(**arguments))
        if len(parameters) == 1 and parameters.keys().isdisjoint(arguments):
            return bool(approve(arguments))
        return bool(approve(**{name: arguments[name] for name in parameters if name in arguments}))
    except Exception:
        log.exception("an approval rule failed")
        return True


class _FunctionTool:
    def __init__(self, function: Callable[..., Any]) -> None:
        if not VALID_NAME.fullmatch(function.__name__):
            raise ValueError(f"the name {function.__name__} must be at most 64 Latin letters, digits or underscores")
        self._function = function
        self._docstring = docstring_parser.parse(inspect.getdoc(function) or "")
        self._threads = asyncio.Semaphore(THREADS_PER_TOOL)
        self._no_limit = anyio.CapacityLimiter(math.inf)  # The wait for a thread comes before the last inbox check.
        hints = get_type_hints(function, include_extras=True)
        self._caller_names = [
            name for name, hint in hints.items() if name != "return" and Caller in (hint, *get_args(hint))
        ]
        self._arguments = self._model_of(hints)

    def as_tool(self) -> Tool:
        mark: Mark = getattr(self._function, MARK)
        schema = self._arguments.model_json_schema(schema_generator=_WithoutTitles)
        del schema["title"]
        spec = ToolSpec(self._function.__name__, (self._docstring.description or "").strip(), schema)
        return Tool(
            spec,
            partial(self._run, self._function),
            mark.read_only and not mark.approve,  # What a person must allow goes through the gate for side effects.
            mark.timeout,
            mark.test_result,
            self._validated,
            self._free_thread,
            double=partial(self._run, mark.double) if mark.double else None,
            needs_approval=(lambda given: approval_rule(mark.approve, self._validated(given)))
            if mark.approve
            else None,
        )

    def _model_of(self, hints: dict[str, Any]) -> type[BaseModel]:
        described = {each.arg_name: each.description for each in self._docstring.params if each.description}
        fields: dict[str, Any] = {}
        for name, parameter in inspect.signature(self._function).parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise ValueError(f"{self._function.__name__} takes {parameter}, but a tool's parameters must be named")
            if name not in self._caller_names:
                default = ... if parameter.default is parameter.empty else parameter.default
                about: dict[str, Any] = {"description": described[name]} if name in described else {}
                # Known by an alias, so that a parameter may be called `json` or `schema`.
                fields[f"for_{name}"] = (hints.get(name, Any), Field(default, alias=name, **about))
        config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
        return create_model(self._function.__name__, __config__=config, **fields)

    def _validated(self, arguments: dict[str, Any], files: Mapping[str, File] | None = None) -> dict[str, Any]:
        try:
            validated = self._arguments.model_validate(arguments, context=files)
            return {name.removeprefix("for_"): value for name, value in validated}
        except ValidationError as error:
            problems = [f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()]
            raise ToolFailed(f"Invalid arguments. {'; '.join(problems)}") from None

    async def _run(self, function: Callable[..., Any], arguments: dict[str, Any], scope: Scope) -> object:
        callers = dict.fromkeys(self._caller_names, scope.caller)
        call = partial(function, **self._validated(arguments, scope.files), **callers)
        try:
            if inspect.iscoroutinefunction(function):
                result = call()
            else:
                result = await anyio.to_thread.run_sync(call, abandon_on_cancel=True, limiter=self._no_limit)
            return await result if inspect.isawaitable(result) else result
        except NothingDone as error:
            raise ToolFailed(f"The tool did nothing: {error}") from error
        except SystemExit:
            raise OutcomeUnknown("The tool failed: it tried to exit the program.") from None

    def _free_thread(self) -> AbstractAsyncContextManager[None]:
        return nullcontext() if inspect.iscoroutinefunction(self._function) else queued(self._threads)


class _WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False
