"""Tools and handlers from a user's Python files."""

import hashlib
import importlib.util
import inspect
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import PydanticUserError

from midrun.agent.tools.base import Tool
from midrun.agent.tools.function import function_tool
from midrun.errors import UserError
from midrun.tool_decorator import MARK


def load_tools(path: Path) -> list[Tool]:
    marked = {each: None for each in vars(_import(path)).values() if inspect.isroutine(each) and hasattr(each, MARK)}
    if not marked:
        raise UserError(f"{path} has no tools: mark a function with @midrun.tool")
    try:
        return [function_tool(function) for function in marked]
    except (ValueError, NameError, PydanticUserError) as error:
        raise UserError(f"{path}: {str(error).splitlines()[0]}") from None


def load_handler(place: str) -> Any:
    """`place` is "file.py:name"."""
    path, _, name = place.rpartition(":")
    if not callable(handler := getattr(_import(Path(path)), name, None)):
        raise UserError(f"{path} has no function named {name}")
    return handler


def _import(path: Path) -> ModuleType:
    # Under a name of its own, and with its folder searched last, so that it shadows nothing.
    name = f"midrun_tools_{hashlib.sha256(str(path).encode()).hexdigest()[:12]}"
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or not path.is_file():
        raise UserError(f"the file {path} does not exist, or is not a .py file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        # Compiled from source, since cached bytecode misses an edit made within the same second.
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        where = f"{path}, line {lines[-1]}" if lines else path
        raise UserError(f"{where}: {type(error).__name__}: {error}") from None
    return module
