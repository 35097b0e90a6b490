"""What a tools file imports. It imports nothing else of ours, so the file also works by itself."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, overload

F = TypeVar("F", bound=Callable[..., Any])

MARK = "__midrun_tool__"


@dataclass(frozen=True)
class Caller:
    """Who a tool is called for. A parameter of this type is filled in by midrun and hidden from the model."""

    sender_id: str
    """Who is asking. Empty where that is not known, or where several people are."""
    sender_name: str
    session: str
    channel: str
    agent: str
    mode: Literal["live", "test"]


@dataclass(frozen=True)
class Mark:
    read_only: bool
    timeout: float
    test_result: object


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(*, read_only: bool = False, timeout: float = 60, test_result: object = None) -> Callable[[F], F]: ...
def tool(
    function: F | None = None, /, *, read_only: bool = False, timeout: float = 60, test_result: object = None
) -> F | Callable[[F], F]:
    """Offer a function to the model, described by its type hints and docstring.

    Args:
        read_only: The tool changes nothing, so it may run in parallel, again after a crash, and in tests.
        timeout: Seconds to wait for it.
        test_result: What a tool with side effects returns in test mode, where it is not run.
    """

    def mark(function: F) -> F:
        setattr(function, MARK, Mark(read_only, timeout, test_result))
        return function

    return mark if function is None else mark(function)


class NothingDone(Exception):
    """Raise it from a tool with side effects that failed before it changed anything, so that it may be called again.

    Its message goes to the model. After any other exception the outcome counts as unknown.
    """
