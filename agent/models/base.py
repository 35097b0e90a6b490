"""What passes between the loop and a model, in no provider's format."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from midrun.agent.models.tool_schemas import completed
from midrun.memory.values import Entry, ToolCall, Usage


class ModelError(Exception):
    def __init__(self, cause: str, detail: str = "") -> None:
        """The cause is safe to log. The provider's detail can quote a conversation."""
        super().__init__(f"{cause}: {detail}" if detail else cause)
        self.cause = cause


class Rejected(ModelError):
    """The provider will not take this request. Only a neutral one shows whether its content is the reason."""


class Overflow(Rejected):
    """The request is too large for the model."""

    def __init__(self, cause: str, detail: str = "", share: float = 0.6) -> None:
        """`share` of it may fit."""
        super().__init__(cause, detail)
        self.share = share


class Blind(Rejected):
    """The model takes no images at all."""


class GarbledCall(ModelError):
    """The model tried to call a tool, and its server could not parse the call."""


class CapSpent(ModelError):
    pass


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: dict[str, Any]

    def __post_init__(self) -> None:
        object.__setattr__(self, "parameters", completed({"type": "object", **self.parameters}))


@dataclass(frozen=True)
class Context:
    """What a responder is asked to go on from."""

    instructions: str
    history: list[Entry]
    tools: list[ToolSpec]
    usage: Usage
    """Where the responder adds what it spends, on failed calls too."""
    session_id: int
    summary: str = ""
    run_after: int = 0
    """Entries with a higher id belong to the run in progress."""
    in_chat: bool = True
    may_cut: bool = True
    """False where a request that is too large should fail, and not be cut to fit."""
    verified: str = ""
    """What is vouched for about the sender."""


@dataclass(frozen=True)
class Response:
    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    vendor: dict[str, Any] = field(default_factory=dict)
    """Fields that the provider wants back unchanged, such as its reasoning."""
    usage: Usage = field(default_factory=Usage)
    cut_off: bool = False
    flag: str | None = None
    """Why a person should look at the conversation."""


class Responder(Protocol):
    @property
    def name(self) -> str: ...

    async def respond(self, context: Context) -> Response:
        """Returns text or calls, never neither. Raises Outage, or ModelError if this conversation cannot go on."""


@dataclass(frozen=True)
class Image:
    data_url: str


@dataclass(frozen=True)
class UserTurn:
    parts: list[str | Image]


@dataclass(frozen=True)
class AssistantTurn:
    text: str
    calls: list[ToolCall] = field(default_factory=list)
    """Each with its result."""
    vendor: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Prompt:
    """Turns are in the strict order that some models insist on: a user's first, and never two alike in a row."""

    system: str
    turns: list[UserTurn | AssistantTurn]
    tools: list[ToolSpec] = field(default_factory=list)
    tokens: int = 0
    """An estimate."""

    @property
    def images(self) -> int:
        return sum(isinstance(part, Image) for turn in self.turns if isinstance(turn, UserTurn) for part in turn.parts)


class Model(Protocol):
    @property
    def name(self) -> str: ...

    async def complete(self, prompt: Prompt) -> Response:
        """Raises Outage or ModelError."""
