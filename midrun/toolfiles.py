"""Python tools from a user's file."""

import asyncio
import hashlib
import importlib.util
import inspect
import math
import sys
import traceback
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, get_args, get_type_hints

import anyio.to_thread
import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from midrun.agent.models.base import ToolSpec
from midrun.agent.tools.base import VALID_NAME, OutcomeUnknown, Scope, Tool, ToolFailed
from midrun.common.work_clock import queued
from midrun.errors import UserError
from midrun.tool_decorator import MARK, Caller, Mark, NothingDone

THREADS_PER_TOOL = 64


def load_tools(path: Path) -> list[Tool]:
    marked = {each: None for each in vars(_import(path)).values() if inspect.isroutine(each) and hasattr(each, MARK)}
    if not marked:
        raise UserError(f"{path} has no tools: mark a function with @midrun.tool")
    try:
        return [_FunctionTool(function).as_tool() for function in marked]
    except (ValueError, NameError, PydanticUserError) as error:
        raise UserError(f"{path}: {str(error).splitlines()[0]}") from None


def _import(path: Path) -> ModuleType:
    # Under a name of its own, and with its folder searched last, so that it shadows nothing.
    name = f"midrun_tools_{hashlib.sha256(str(path).encode()).hexdigest()[:12]}"
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or not path.is_file():
        raise UserError(f"the tools file {path} does not exist, or is not a .py file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        # Compiled from source, since cached bytecode misses an edit made within the same second.
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        where = f"{path}, line {lines[-1]}" if lines else path
        raise UserError(f"{where}: {type(error).__name__}: {error}") from None
    return module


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
        test_result = None if mark.test_result is None else _as_text(mark.test_result)
        return Tool(spec, self._run, mark.read_only, mark.timeout, test_result, self._validated, self._free_thread)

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

    def _validated(self, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            return {name.removeprefix("for_"): value for name, value in self._arguments.model_validate(arguments)}
        except ValidationError as error:
            problems = [f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()]
            raise ToolFailed(f"Invalid arguments. {'; '.join(problems)}") from None

    async def _run(self, arguments: dict[str, Any], scope: Scope) -> str:
        callers = {name: _caller(scope) for name in self._caller_names}
        call = partial(self._function, **self._validated(arguments), **callers)
        try:
            if inspect.iscoroutinefunction(self._function):
                result = call()
            else:
                result = await anyio.to_thread.run_sync(call, abandon_on_cancel=True, limiter=self._no_limit)
            return _as_text(await result if inspect.isawaitable(result) else result)
        except NothingDone as error:
            raise ToolFailed(f"The tool did nothing: {error}") from None
        except SystemExit:
            raise OutcomeUnknown("The tool failed: it tried to exit the program.") from None

    def _free_thread(self) -> AbstractAsyncContextManager[None]:
        return nullcontext() if inspect.iscoroutinefunction(self._function) else queued(self._threads)


def _caller(scope: Scope) -> Caller:
    session, sender = scope.session, scope.sender
    return Caller(sender.id, sender.name, session.key, session.channel, session.agent, session.mode)


class _WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _as_text(result: object) -> str:
    if result is None:
        return "Done."
    return result if isinstance(result, str) else to_json(result, fallback=str).decode()
