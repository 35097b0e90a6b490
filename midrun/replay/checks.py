"""A recording's `expect` lines."""

import json
from collections.abc import Iterator

from midrun.intake.recordings.values import Expect, ExpectedCall, Line
from midrun.memory.values import ToolCall
from midrun.memory.views import RunView
from midrun.replay.questions import handoff
from midrun.replay.results import Check, Criterion, Played, answer_of
from midrun.timeline import call_text

_MADE = ("done", "withheld", "waiting")


def check(lines: list[Line], played: Played, *, no_model: bool) -> Iterator[Check]:
    """An `expect` covers the runs since the last `expect` or team line, through the one that read its own line."""
    places = {view.run.id: at for at, view in enumerate(played.runs)}
    start = reached = first_line = 0
    for number, (line, outcome) in enumerate(zip(lines, played.lines, strict=True), 1):
        if outcome.run_id in places:
            reached = places[outcome.run_id] + 1
            start = min(start, reached - 1)
        if expect := line.expect:
            runs, prefix = played.runs[start:reached], f"message {number}: "
            answers = [view for view in runs if answer_of(view)]
            found = [Check(prefix + name, failure) for name, failure in _of_replies(expect, answers)]
            found += [Check(prefix + name, failure) for name, failure in _of_calls(expect, runs)]
            asked = "\n".join(each.as_text for each in played.lines[first_line:number] if each.role == "customer")
            said = "\n\n".join(map(answer_of, answers))
            found += [Check(f"{prefix}“{each}”", criterion=Criterion(each, asked, said)) for each in expect.judge]
            yield from (Check(each.name, skipped="no model answered") if no_model else each for each in found)
            if expect.replies is not None:
                failure = None if len(answers) == expect.replies else f"it was {len(answers)}"
                yield Check(f"{prefix}number of replies is {expect.replies}", failure)
        if line.expect or line.role == "team":
            start, first_line = reached, number


def _of_replies(expect: Expect, answers: list[RunView]) -> Iterator[tuple[str, str | None]]:
    said = "\n".join(view.answer or "" for view in answers)
    replied = f"the reply was: {said}" if answers else "there was no reply"
    for text in expect.contains:
        yield f"reply contains “{text}”", None if text.casefold() in said.casefold() else replied
    for text in expect.lacks:
        yield f"reply lacks “{text}”", replied if text.casefold() in said.casefold() else None
    labels = [label for view in answers for label in view.buttons]
    for label in expect.buttons:
        is_offered = label.casefold() in map(str.casefold, labels)
        yield f"offers the button “{label}”", None if is_offered else f"the buttons were: {', '.join(labels) or 'none'}"


def _of_calls(expect: Expect, runs: list[RunView]) -> Iterator[tuple[str, str | None]]:
    calls = [call for view in runs for call in view.calls if call.status != "skipped"]
    made = f"the calls were: {', '.join(map(_described, calls)) or 'none'}"
    for wanted in expect.tools:
        name = f"calls {wanted.name} {json.dumps(wanted.arguments, ensure_ascii=False) if wanted.arguments else ''}"
        yield name.strip(), None if any(_matches(wanted, call) for call in calls) else made
    if expect.no_tools is True:
        yield "calls no tool", made if calls else None
    for name in () if isinstance(expect.no_tools, bool) else expect.no_tools:
        yield f"does not call {name}", made if any(call.name == name for call in calls) else None
    if expect.handoff is not None:
        name = "hands over to a person" if expect.handoff else "does not hand over"
        yield name, None if (handoff(runs) is not None) == expect.handoff else f"it did{' not' * expect.handoff}"


def _described(call: ToolCall) -> str:
    return call_text(call) if call.status in _MADE else f"{call_text(call)}, which failed"


def _matches(wanted: ExpectedCall, call: ToolCall) -> bool:
    given = call.parsed_arguments or {}
    return (
        call.name == wanted.name
        and call.status in _MADE
        and all(
            name in given and (given[name] == value or str(given[name]) == str(value))
            for name, value in wanted.arguments.items()
        )
    )
