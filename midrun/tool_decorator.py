"""What a tools file imports. It imports nothing else of ours, so the file also works by itself."""

from collections.abc import Callable
from dataclasses import dataclass, field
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
    context: dict[str, Any] = field(default_factory=dict, hash=False)
    """What the integrator or the channel vouches for. Nothing that the sender typed is in it."""


@dataclass(frozen=True)
class Mark:
    read_only: bool = False
    timeout: float = 60
    test_result: object = None
    approve: bool | Callable[..., bool] = False
    double: Callable[..., Any] | None = None


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(
    *,
    read_only: bool = False,
    timeout: float = 60,
    test_result: object = None,
    approve: bool | Callable[..., bool] = False,
    double: Callable[..., Any] | None = None,
) -> Callable[[F], F]: ...
def tool(function: F | None = None, /, **options: Any) -> F | Callable[[F], F]:
    """Offer a function to the model, described by its type hints and docstring.

    Args:
        read_only: The tool changes nothing, so it may run in parallel, again after a crash, and in tests.
        timeout: Seconds to wait for it.
        test_result: What a tool with side effects returns in test mode, where it is not run.
        approve: A call waits for a person: every call, or those for whose arguments this function is true.
        double: A function with the same parameters, which runs in the tool's place in test mode.
    """
    chosen = Mark(**options)

    def mark(function: F) -> F:
        setattr(function, MARK, chosen)
        return function

    return mark if function is None else mark(function)


class NothingDone(Exception):
    """Raise it from a tool with side effects that failed before it changed anything, so that it may be called again.

    Its message goes to the model. After any other exception the outcome counts as unknown.
    """
