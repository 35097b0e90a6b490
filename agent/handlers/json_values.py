"""A function's arguments as the JSON that is stored, and a stored result as the value that it was."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any, get_type_hints

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from midrun.agent.run import Run
from midrun.agent.tools import results
from midrun.agent.tools.files import opened, reference
from midrun.errors import UserError
from midrun.memory.values import ToolCall
from midrun.values import File


async def stored_arguments(run: Run, tool: str, arguments: dict[str, Any]) -> str:
    """Its files become the session's. Raises UserError."""

    def refuse(value: object) -> None:
        if not isinstance(value, File):
            raise TypeError(f"it is a {type(value).__name__}")

    for name, value in arguments.items():
        try:
            if to_jsonable_python(value, fallback=refuse, bytes_mode="hex") != to_jsonable_python(
                value, fallback=refuse, bytes_mode="base64"
            ):
                raise TypeError("it holds bytes, which belong in a midrun.File")
        except (TypeError, ValueError) as error:
            raise UserError(f"{tool}: the argument {name} cannot be stored as JSON: {error}") from None
    stored = await results.keep_files(arguments, run.store, run.token)
    run.more_files += stored.values()
    return results.as_json(arguments, stored)


async def rebuilt_result(run: Run, call: ToolCall, function: Callable[..., Any]) -> object:
    """As the function's return type, if it names one."""
    files = {reference(each.identity): await opened(each, run.store.files) for each in call.files}
    value = _with_files(json.loads(call.value or "null"), files)
    with suppress(KeyError, ValidationError, PydanticUserError):
        hint = get_type_hints(function, include_extras=True)["return"]
        # In a list, since a model or a dataclass by itself takes no config.
        as_list = TypeAdapter(list[hint], config=ConfigDict(val_json_bytes="base64"))  # type: ignore[valid-type]
        return as_list.validate_python([value])[0]
    return value


def _with_files(value: Any, files: dict[str, Any]) -> Any:
    if isinstance(value, dict):
        return {name: _with_files(each, files) for name, each in value.items()}
    if isinstance(value, list):
        return [_with_files(each, files) for each in value]
    return files.get(value, value) if isinstance(value, str) else value
