"""What a line of a JSON Lines recording may hold, and how to say what is wrong with one."""

import difflib
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictBool, StrictFloat, StrictInt, ValidationError

from midrun.intake.recordings.ids import Id
from midrun.intake.recordings.values import Expect, ExpectedCall
from midrun.memory.values import Command


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [] if value is None else [value]


def _listed_or_all(value: Any) -> Any:
    """A quoted "true" is no tool's name, and must not pass as one."""
    if isinstance(value, str) and value.lower() in ("true", "false"):
        return value.lower() == "true"
    return value if isinstance(value, bool) else _listed(value)


def _named(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


def _lower_case(value: Any) -> Any:
    return value.strip().lower() or None if isinstance(value, str) else value


class _Closed(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


class _Call(_Closed):
    name: str
    arguments: dict[str, Any] | None = None


class _Expect(_Closed):
    contains: Annotated[list[str], BeforeValidator(_listed)] = []
    lacks: Annotated[list[str], BeforeValidator(_listed)] = []
    tools: Annotated[list[Annotated[_Call, BeforeValidator(_named)]], BeforeValidator(_listed)] | None = None
    no_tools: Annotated[list[str] | StrictBool, BeforeValidator(_listed_or_all)] = False
    handoff: bool | None = None
    buttons: Annotated[list[str], BeforeValidator(_listed)] = []
    judge: Annotated[list[Annotated[str, Field(min_length=1)]], BeforeValidator(_listed)] = []
    replies: int | None = Field(None, ge=0)

    def value(self) -> Expect:
        calls = tuple(ExpectedCall(call.name, call.arguments or {}) for call in self.tools or [])
        return Expect(
            tuple(self.contains),
            tuple(self.lacks),
            calls,
            self.replies,
            self.tools == [] or (self.no_tools if isinstance(self.no_tools, bool) else tuple(self.no_tools)),
            self.handoff,
            tuple(self.buttons),
            tuple(self.judge),
        )


class Row(_Closed):
    session: Id = None
    at: StrictInt | StrictFloat | str | None = None
    text: str | None = None
    file: str | None = None
    id: Id = None
    sender: str | None = Field(None, alias="from")
    role: Annotated[Literal["customer", "team"] | None, BeforeValidator(_lower_case)] = None
    reply_to: Id = None
    edits: Id = None
    expect: _Expect | None = None
    sender_id: Id = None
    context: dict[str, Any] | None = None
    agent: str | None = None
    command: Annotated[Command | None, BeforeValidator(_lower_case)] = None
    press: str | None = None


KEYS = [field.alias or name for name, field in Row.model_fields.items()]
_KEYS_BY_DEPTH = {1: KEYS, 2: list(_Expect.model_fields), 4: list(_Call.model_fields)}


def explain(error: ValidationError) -> str:
    problem = error.errors()[0]
    place = problem["loc"]
    key = ".".join(part for part in place if isinstance(part, str) and "[" not in part)
    if problem["type"] == "json_invalid":
        cause = problem["ctx"]["error"].replace("line 1 column", "column")
        return f"not valid JSON ({cause}); a recording has one whole object on each line"
    if not place:
        return 'not a JSON object such as {"text": "Hello"}'
    if problem["type"] == "extra_forbidden":
        known = _KEYS_BY_DEPTH[len(place)]
        close = difflib.get_close_matches(str(place[-1]).lower()[:40], known, n=1)
        hint = f'did you mean "{close[0]}"?' if close else f"the keys are {', '.join(known)}"
        return f'unknown key "{key[:80]}"; {hint}'
    if place[0] == "at":
        return '"at" should be seconds or an ISO time'
    if problem["type"] == "missing":
        return f'"{key}" is missing'
    return f'"{key}" {problem["msg"].removeprefix("Input ")}'
