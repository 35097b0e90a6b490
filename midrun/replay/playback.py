"""A model's responses in a file: recorded once, and played back where there is no model and no key."""

import asyncio
import difflib
import hashlib
import json
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from midrun.agent.models.base import Image, Model, ModelError, Prompt, Response, UserTurn
from midrun.agent.models.settings import ModelSettings
from midrun.errors import UserError
from midrun.wiring.models import open_model

DIFFERENCES_SHOWN = 6
LINE_CHARS = 160


@dataclass(frozen=True)
class _Exchange:
    request: tuple[str, ...]
    """As lines, so that a change to it reads well in a diff."""
    response: Response


@dataclass(frozen=True)
class _File:
    started_at: float
    """What the model is told is the time of undated messages."""
    model: str
    responses: list[_Exchange] = field(default_factory=list)


class Responses:
    """While recording, a request that the file already answers is not asked again."""

    def __init__(self, path: Path, *, is_recording: bool) -> None:
        self.path = path
        self.is_recording = is_recording
        self.missed = 0
        saved = _File(time.time() // 60 * 60, "") if is_recording and not path.exists() else self._read()
        self.started_at, self.model = saved.started_at, saved.model
        self._known = {each.request: each.response for each in saved.responses}
        self._used: set[tuple[str, ...]] = set()
        self._asking: dict[tuple[str, ...], asyncio.Lock] = defaultdict(asyncio.Lock)

    def open_model(self, settings: ModelSettings, stack: AsyncExitStack) -> Model:
        return _RecordedModel(self, name_of(settings), open_model(settings, stack) if self.is_recording else None)

    async def respond(self, name: str, prompt: Prompt, model: Model | None) -> Response:
        request = tuple(_lines(name, prompt))
        async with self._asking[request]:  # Two conversations that ask the same must be recorded with one response.
            if request not in self._known:
                if model is None:
                    self.missed += 1
                    raise ModelError(f"{self.path} has no response to this request", self._difference(request))
                self._known[request] = await model.complete(prompt)
        self._used.add(request)
        return self._known[request]

    def save(self, model: str, *, is_whole: bool) -> None:
        """A whole replay keeps only what it used. One that broke off keeps all, to go on from."""
        exchanges = [_Exchange(each, self._known[each]) for each in sorted(self._used if is_whole else self._known)]
        saved = TypeAdapter(_File).dump_json(_File(self.started_at, model, exchanges), indent=1, exclude_defaults=True)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        (partial := self.path.with_name(f".{self.path.name}.partial")).write_bytes(saved + b"\n")
        partial.replace(self.path)

    def _read(self) -> _File:
        option = "--record" if self.is_recording else "--playback"
        try:
            return TypeAdapter(_File).validate_python(json.loads(self.path.read_bytes()))
        except OSError as error:
            raise UserError(f"{option}: cannot read {self.path}: {error.strerror}") from None
        except ValueError:
            raise UserError(f"{option}: {self.path} is not a file of responses that --record wrote") from None

    def _difference(self, request: tuple[str, ...]) -> str:
        lines = set(request)
        nearest = min(self._known, key=lambda known: len(lines.symmetric_difference(known)), default=())
        changed = list(difflib.unified_diff(nearest, request, n=0))[2:]
        shown = [line[:LINE_CHARS] for line in changed if not line.startswith("@@")]
        more = f"\nand {len(shown) - DIFFERENCES_SHOWN} more lines" * (len(shown) > DIFFERENCES_SHOWN)
        return "it differs from the nearest recorded one in\n" + "\n".join(shown[:DIFFERENCES_SHOWN]) + more


@dataclass(frozen=True)
class _RecordedModel:
    responses: Responses
    name: str
    model: Model | None

    async def complete(self, prompt: Prompt) -> Response:
        # A copy, since its calls are filled in as they are carried out.
        return deepcopy(await self.responses.respond(self.name, prompt, self.model))


def name_of(settings: ModelSettings) -> str:
    return settings.name or "default"


def _lines(model: str, prompt: Prompt) -> list[str]:
    """All that shapes a response. The ids of calls and a provider's own fields come from earlier responses."""
    parts = [("model", model), ("system", prompt.system)]
    parts += [("tool", f"{tool.name} {tool.description}\n{json.dumps(tool.parameters)}") for tool in prompt.tools]
    for turn in prompt.turns:
        if isinstance(turn, UserTurn):
            parts += [("user", _picture(part) if isinstance(part, Image) else part) for part in turn.parts]
        else:
            parts.append(("assistant", turn.text))
            for call in turn.calls:
                parts += [("call", f"{call.name} {call.arguments}"), ("result", call.result)]
    return [f"{role}: {line}" for role, text in parts for line in text.splitlines() if line]


def _picture(image: Image) -> str:
    return f"[picture {hashlib.sha256(image.data_url.encode()).hexdigest()[:16]}]"
