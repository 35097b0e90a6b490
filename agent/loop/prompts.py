"""History as a prompt: within a token budget, in whole turns, and with only recent images."""

import base64
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal, assert_never

from midrun.agent.loop import answers, message_text
from midrun.agent.loop.wording import AFTER_TOOLS, BEFORE_ASSISTANT, CHAT_RULES, LEFT_OUT
from midrun.agent.models.base import AssistantTurn, Context, Image, Prompt, UserTurn
from midrun.agent.text import cut, tokens_in
from midrun.agent.tools.files import REFERENCE
from midrun.memory.file_store import Files
from midrun.memory.values import Answer, Entry, Message, Note, Step

IMAGE_TOKENS = 1500
MAX_IMAGES = 20
MAX_IMAGE_BYTES = 12 << 20
EARLIER_TURNS_WITH_IMAGES = 2
SHORTEST_CUT = 100

ReadImages = Callable[[Message, bool], Awaitable[Message]]
"""Returns the message with its images' text. The flag says whether the reply depends on it."""


@dataclass(frozen=True)
class Limits:
    tokens: int = 32_000
    images: int = MAX_IMAGES
    strict: bool = False
    """Cut even the run in progress to fit. Only a refusal by the server justifies that."""
    leave_out: Literal["nothing", "unanswered", "earlier"] = "nothing"
    """Which turns before this run's the provider will not take."""


class Prompts:
    def __init__(self, files: Files, read_images: ReadImages) -> None:
        self._files = files
        self._read_images = read_images

    async def build(self, context: Context, limits: Limits) -> Prompt:
        summary = context.summary and f"Summary of the conversation before the messages below:\n{context.summary}"
        summary = "" if limits.leave_out == "earlier" else summary
        rules = f"{CHAT_RULES} {answers.RULES}" if context.in_chat else ""
        system = "\n\n".join(filter(None, [context.instructions, rules, context.verified, summary]))
        tools = "".join(tool.description + json.dumps(tool.parameters) for tool in context.tools)
        room, names_sound = limits.tokens - tokens_in(system) - tokens_in(tools), REFERENCE.pattern in tools
        at_least = 0 if limits.strict else 1  # However small the budget, a photo is worth a try.
        allowance = _ImageAllowance(min(limits.images, max(room // IMAGE_TOKENS, at_least)))

        current = [entry for entry in context.history if entry.id > context.run_after]
        turns = await self._convert(current, allowance, names_sound, urgent=True)
        if limits.strict and context.may_cut:
            turns = _squeeze(turns, room)
        room -= sum(map(size_of, turns))
        earlier = _acceptable(whole_turns(context.history[: len(context.history) - len(current)]), limits)
        for age, entries in enumerate(reversed(earlier)):
            recent = age < EARLIER_TURNS_WITH_IMAGES
            allowance.count = min(allowance.count, max(room, 0) // IMAGE_TOKENS) if recent else 0
            converted = await self._convert(entries, allowance, names_sound, urgent=not limits.images)
            if age == 0:  # A follow-up is about the turn before it, so that one is cut down and not dropped.
                converted = _squeeze(converted, room)
            if (size := sum(map(size_of, converted))) > room:
                break
            turns[:0] = converted
            room -= size
        return Prompt(system, _in_strict_order(turns), context.tools, limits.tokens - room)

    async def _convert(
        self, entries: list[Entry], allowance: "_ImageAllowance", names_sound: bool, *, urgent: bool
    ) -> list[UserTurn | AssistantTurn]:
        turns: list[UserTurn | AssistantTurn] = []
        for entry in reversed(entries):  # The newest images are the ones to show.
            value, images = entry.value, []
            if isinstance(value, Message) and has_images(entry):
                images = await self._images(value, allowance)
                if not images and (value.content.needs_ocr or value.content.partly_unread):
                    value = await self._read_images(value, urgent)
            turns.append(as_turn(value, images, names_sound))
        return turns[::-1]

    async def _images(self, message: Message, allowance: "_ImageAllowance") -> list[Image]:
        names = message.content.images
        if message.item.role == "team" or len(names) > allowance.count:
            return []
        try:
            pictures = [await self._files.read(name) for name in names]
        except FileNotFoundError:
            return []
        if (size := sum(map(len, pictures))) > allowance.size:
            return []
        allowance.count -= len(names)
        allowance.size -= size
        return [
            Image(f"data:image/{'png' if name.endswith('.png') else 'jpeg'};base64,{base64.b64encode(data).decode()}")
            for name, data in zip(names, pictures, strict=True)
        ]


@dataclass
class _ImageAllowance:
    count: int
    size: int = MAX_IMAGE_BYTES


def has_images(entry: Entry) -> bool:
    return isinstance(entry.value, Message) and bool(entry.value.content.images)


def whole_turns(history: list[Entry]) -> list[list[Entry]]:
    """A run's entries stay together. A message that no run read is a turn by itself."""
    return [list(turn) for _, turn in groupby(history, key=lambda entry: entry.run_id or -entry.id)]


def is_answered(turn: list[Entry]) -> bool:
    """The provider has taken all of it before."""
    return isinstance(turn[-1].value, Answer)


def _acceptable(turns: list[list[Entry]], limits: Limits) -> list[list[Entry]]:
    left_out = [Entry(0, None, Note(LEFT_OUT))]
    if limits.leave_out == "earlier":
        return [left_out]
    if limits.leave_out == "unanswered":
        groups = groupby(turns, is_answered)
        return [turn for answered, group in groups for turn in (group if answered else [left_out])]
    return turns


def as_turn(
    value: Message | Step | Answer | Note, images: list[Image] | None = None, names_sound: bool = False
) -> UserTurn | AssistantTurn:
    match value:
        case Message():
            text = message_text.describe(value, images_shown=bool(images), names_sound=names_sound)
            return AssistantTurn(text) if value.item.role == "team" else UserTurn([text, *(images or [])])
        case Step():
            calls = [
                replace(call, result=message_text.result_of(call, value)) for call in value.calls if not call.parent
            ]
            return AssistantTurn(value.text, calls, value.vendor)
        case Answer():
            return AssistantTurn(answers.as_written(value), vendor=value.vendor)
        case Note():
            return UserTurn([value.text])
        case _:
            assert_never(value)


def size_of(turn: UserTurn | AssistantTurn) -> int:
    if isinstance(turn, UserTurn):
        return sum(IMAGE_TOKENS if isinstance(part, Image) else tokens_in(part) for part in turn.parts)
    return tokens_in(turn.text) + sum(tokens_in(call.name + call.arguments + call.result) for call in turn.calls)


def _squeeze(turns: list[UserTurn | AssistantTurn], room: int) -> list[UserTurn | AssistantTurn]:
    """Cut the longest texts until the turns fit, so that short messages survive whole."""
    shorter, limit = turns, max(room * 3, SHORTEST_CUT)
    while sum(map(size_of, shorter)) > room and limit >= SHORTEST_CUT:
        shorter, limit = [_cut_turn(turn, limit) for turn in turns], limit * 3 // 4
    return shorter


def _cut_turn(turn: UserTurn | AssistantTurn, limit: int) -> UserTurn | AssistantTurn:
    if isinstance(turn, UserTurn):
        return UserTurn([part if isinstance(part, Image) else cut(part, limit) for part in turn.parts])
    return replace(turn, calls=[replace(call, result=cut(call.result, limit)) for call in turn.calls])


def _in_strict_order(turns: list[UserTurn | AssistantTurn]) -> list[UserTurn | AssistantTurn]:
    ordered: list[UserTurn | AssistantTurn] = []
    for turn in turns:
        last = ordered[-1] if ordered else None
        if isinstance(turn, UserTurn):
            if isinstance(last, UserTurn):
                last.parts.extend(turn.parts)
            else:
                ordered += [AssistantTurn(AFTER_TOOLS), turn] if last and last.calls else [turn]
        elif isinstance(last, AssistantTurn) and not last.calls:
            ordered[-1] = replace(turn, text=f"{last.text}\n\n{turn.text}".strip())
        else:
            ordered += [turn] if last else [UserTurn([BEFORE_ASSISTANT]), turn]
    return ordered
