"""midrun: a burst of text, photos and voice notes gets one up-to-date answer."""

from importlib import import_module
from typing import TYPE_CHECKING

from midrun.errors import AwaitingApproval, Declined, Superseded, ToolError, UserError
from midrun.tool_decorator import Caller, NothingDone, tool
from midrun.values import File, Message, Normalized, Reply

if TYPE_CHECKING:
    from midrun.agent.handlers.run import Run
    from midrun.library.app import App
    from midrun.library.normalize import normalize
else:
    _ON_FIRST_USE = {"App": "library.app", "Run": "agent.handlers.run", "normalize": "library.normalize"}

    def __getattr__(name: str) -> object:
        """These bring the whole pipeline with them, which a tools file or `--help` does not need."""
        if name not in _ON_FIRST_USE:
            raise AttributeError(f"module 'midrun' has no attribute {name!r}")
        return getattr(import_module(f"midrun.{_ON_FIRST_USE[name]}"), name)


__all__ = [
    "App",
    "AwaitingApproval",
    "Caller",
    "Declined",
    "File",
    "Message",
    "Normalized",
    "NothingDone",
    "Reply",
    "Run",
    "Superseded",
    "ToolError",
    "UserError",
    "normalize",
    "tool",
]
