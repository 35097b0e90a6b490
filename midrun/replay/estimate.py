"""What a replay would take, reckoned from the recordings and the settings. No model is called and no file is read."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby, pairwise

from midrun.agent.loop.prompts import IMAGE_TOKENS
from midrun.agent.loop.wording import CHAT_RULES
from midrun.agent.models.settings import ModelSettings
from midrun.agent.text import tokens_in
from midrun.intake.player import STEADY_BURST_GAP, bursts
from midrun.intake.recordings.values import Line, RecordedChat
from midrun.memory.values import Usage
from midrun.pages.render import duration, money
from midrun.replay.judge import AFTER_THE_CASE, CRITERION, GRADING, SECOND_LOOK
from midrun.replay.models import judge_settings
from midrun.replay.options import Options, agent_of
from midrun.settings import Settings
from midrun.terminal import counted, say
from midrun.toolfiles import load_tools

# What cannot be known without a model, in tokens.
ANSWER, TOOL_CALL, TOOL_RESULT, GRADE = 80, 30, 150, 30
OWN_TOOL = 100
"""The description of `hand_to_person`, `search_knowledge` or an agent."""
TIME_NOTE, PASSAGES = 15, 600
FILES = {"voice": 60, "image": 150, "document": 1500, "file": 1500}

HOSTED_CALL_SECONDS = 3
LOCAL_READS, LOCAL_WRITES = 49, 4.2
"""Tokens a second, on two cores."""
FILE_SECONDS = 0.5


@dataclass
class _Work:
    calls: int = 0
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0
    """If nothing were done in parallel."""

    def add_call(self, model: ModelSettings, fixed: int, fresh: int, written: int) -> float:
        """Returns its seconds. The embedded model reads the `fixed` part of its requests only once."""
        self.calls += 1
        usage = Usage(min(fixed + fresh, model.request_tokens), written)
        usage.cost = model.price.of(usage) if model.price else 0
        self.usage.add(usage)
        seconds = fresh / LOCAL_READS + written / LOCAL_WRITES if model.is_embedded else HOSTED_CALL_SECONDS
        self.seconds += seconds
        return seconds


class _Estimate:
    """In the high one, each run of an agent that has tools calls one, and the judge looks twice at each answer."""

    def __init__(self, settings: Settings, options: Options, *, is_high: bool) -> None:
        self.work: dict[str, _Work] = defaultdict(_Work)
        self.seconds = self._longest = 0.0
        self._settings = settings
        self._options = options
        self._is_high = is_high
        self._judge = judge_settings(settings, options)
        self._fixed = cache(self._fixed_tokens)

    def add(self, chat: RecordedChat, lines: list[Line]) -> None:
        name = agent_of(chat, self._settings, self._options.play)
        self.seconds += FILE_SECONDS * sum(bool(line.file and line.file.path) for line in lines)
        if self._options.play.no_agent:
            return
        for model, seconds in (self._answer(name, lines), self._grade(lines)):
            at_once = 1 if model.is_embedded else min(self._options.jobs, model.max_concurrent)
            self.seconds += seconds / at_once

    @property
    def wall_seconds(self) -> float:
        """One conversation's turns cannot be played in parallel."""
        return max(self.seconds, self._longest)

    def _answer(self, name: str, lines: list[Line]) -> tuple[ModelSettings, float]:
        agent, model = self._settings.agents[name], self._settings.model_of(name)
        if not model.is_named or agent.handler:
            return model, 0
        calls_tool = self._is_high and bool(agent.tools or agent.mcp or agent.agents or agent.knowledge)
        work, history, seconds = self.work["Agent"], 0, 0.0
        for places in bursts(lines, STEADY_BURST_GAP):
            burst = lines[places.start : places.stop]
            if burst[0].role == "team":
                history += 0 if self._options.play.own_history else _tokens(burst) - ANSWER * bool(history)
                continue
            history = min(max(history, 0) + TIME_NOTE + _tokens(burst), model.request_tokens)
            pictures = sum(bool(line.file and line.file.path and line.file.kind == "image") for line in burst)
            fresh = history + PASSAGES * bool(agent.knowledge) + IMAGE_TOKENS * pictures * model.sees
            if calls_tool:
                seconds += work.add_call(model, self._fixed(name), fresh, TOOL_CALL)
                seconds += work.add_call(model, self._fixed(name) + fresh, TOOL_CALL + TOOL_RESULT, ANSWER)
            else:
                seconds += work.add_call(model, self._fixed(name), fresh, ANSWER)
            history += ANSWER
        self._longest = max(self._longest, seconds)
        return model, seconds

    def _grade(self, lines: list[Line]) -> tuple[ModelSettings, float]:
        if (model := self._judge) is None:
            return ModelSettings(), 0
        cases = [(CRITERION, _tokens([line])) for line in lines if line.expect for _ in line.expect.judge]
        sides = [(role, _tokens(list(side))) for role, side in groupby(lines, lambda line: line.role)]
        if self._options.judge:
            for (role, asked), (_, team) in pairwise(sides):
                if role == "customer":
                    cases += [(GRADING, asked + team)] + [(SECOND_LOOK, team)] * self._is_high
        closing = tokens_in(AFTER_THE_CASE)
        return model, sum(
            self.work["Judge"].add_call(model, tokens_in(system), tokens + ANSWER + closing, GRADE)
            for system, tokens in cases
        )

    def _fixed_tokens(self, name: str) -> int:
        agent = self._settings.agents[name]
        specs = [tool.spec for path in agent.tools for tool in load_tools(path)]
        own_tools = agent.handoff + bool(agent.knowledge) + len(agent.agents)
        described = sum(tokens_in(spec.description + json.dumps(spec.parameters)) for spec in specs)
        return tokens_in(agent.instructions + CHAT_RULES) + described + OWN_TOOL * own_tools


def print_estimate(settings: Settings, options: Options, chats: list[RecordedChat]) -> None:
    low, high = (_Estimate(settings, options, is_high=is_high) for is_high in (False, True))
    messages = 0
    for chat in chats:
        messages += len(lines := chat.load())
        low.add(chat, lines)
        high.add(chat, lines)
    say(f"Estimate for {counted(len(chats), 'conversation')} with {counted(messages, 'message')}:", "bold")
    for part, least in low.work.items():
        most = high.work[part]
        pairs = [(getattr(least.usage, name), getattr(most.usage, name)) for name in ("input_tokens", "output_tokens")]
        read, written = (_between(*map("{:,}".format, map(_rounded, pair))) for pair in pairs)
        calls = _between(f"{least.calls:,}", f"{most.calls:,}")
        say(f"  {part}: {calls} model calls, {read} tokens in, {written} out")
    if not low.work:
        say("  No model of midrun's would be called.")
    say(f"  Time: {_between(duration(low.wall_seconds), duration(high.wall_seconds))}, with --jobs {options.jobs}")
    costs = [sum(work.usage.cost for work in each.work.values()) for each in (low, high)]
    unpriced = [part.lower() for part, work in low.work.items() if not work.usage.cost]
    if costs[1]:
        left_out = f"; the {unpriced[0]} has no price" if unpriced else ""
        say(f"  Money: {_between(*map(money, costs))}, in the currency of model.price{left_out}")
    elif unpriced:
        say("  Money: set model.price to have it reckoned")
    say("It is rough: runs differ in their tool calls, and a model's reasoning tokens come on top.", "dim")


def _tokens(lines: list[Line]) -> int:
    return sum(
        tokens_in(f"{line.sender}: {line.text}") + (FILES.get(line.file.kind, 0) if line.file and line.file.path else 0)
        for line in lines
    )


def _rounded(number: int) -> int:
    return round(number, 2 - len(str(number)))


def _between(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"
