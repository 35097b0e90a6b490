"""A recording's `expect` lines, and their JUnit report."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree import ElementTree

from midrun.intake.recordings.values import Expect, ExpectedCall, Line
from midrun.memory.values import ToolCall
from midrun.memory.views import RunView
from midrun.replay.results import Check, Played, PlayedLine
from midrun.timeline import call_text

_MADE = ("done", "withheld")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def check(lines: list[Line], played: list[PlayedLine], runs: list[RunView], *, no_model: bool) -> Iterator[Check]:
    """An `expect` covers the runs since the last `expect` or team line, through the one that read its own line."""
    places = {view.run.id: at for at, view in enumerate(runs)}
    start = reached = 0
    for number, (line, outcome) in enumerate(zip(lines, played, strict=True), 1):
        if outcome.run_id in places:
            reached = places[outcome.run_id] + 1
            start = min(start, reached - 1)
        if line.expect:
            for name, failure in _of_content(line.expect, runs[start:reached]):
                name = f"message {number}: {name}"
                yield Check(name, skipped="no model answered") if no_model else Check(name, failure)
            if (wanted := line.expect.replies) is not None:
                count = sum(view.answer is not None for view in runs[start:reached])
                failure = None if count == wanted else f"it was {count}"
                yield Check(f"message {number}: number of replies is {wanted}", failure)
        if line.expect or line.role == "team":
            start = reached


def _of_content(expect: Expect, runs: list[RunView]) -> Iterator[tuple[str, str | None]]:
    answers = [view.answer for view in runs if view.answer is not None]
    said = "\n".join(answers)
    replied = f"the reply was: {said}" if answers else "there was no reply"
    calls = [call for view in runs for call in view.calls if call.status != "skipped"]
    for text in expect.contains:
        yield f"reply contains “{text}”", None if text.casefold() in said.casefold() else replied
    for text in expect.lacks:
        yield f"reply lacks “{text}”", replied if text.casefold() in said.casefold() else None
    for wanted in expect.tools:
        made = f"the calls were: {', '.join(map(_described, calls)) or 'none'}"
        name = f"calls {wanted.name} {json.dumps(wanted.arguments, ensure_ascii=False) if wanted.arguments else ''}"
        yield name.strip(), None if any(_matches(wanted, call) for call in calls) else made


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


class JUnit:
    """A test case for each expectation, and one for whatever could not be played."""

    def __init__(self) -> None:
        self._suite = ElementTree.Element("testsuite", name="midrun replay")

    def add(self, played: Played) -> None:
        group = f"{played.recording}: {played.session}"
        for each in played.checks:
            self._case(group, each.name, "skipped" if each.skipped else "failure", each.skipped or each.failure)
        if played.errors:
            self._case(group, "plays to the end", "error", "; ".join(played.errors))

    def write(self, path: Path, unreadable: Iterable[str]) -> None:
        for problem in unreadable:
            self._case("recordings", "can be read", "error", problem)
        self._suite.set("tests", str(len(self._suite)))
        for tag in ("failure", "error"):
            self._suite.set(f"{tag}s", str(len(self._suite.findall(f"testcase/{tag}"))))
        self._suite.set("skipped", str(len(self._suite.findall("testcase/skipped"))))
        root = ElementTree.Element("testsuites")
        root.append(self._suite)
        ElementTree.indent(root)
        ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)

    def _case(self, group: str, name: str, tag: str, problem: str | None) -> None:
        group, name, problem = (_NOT_IN_XML.sub("", text or "") for text in (group, name, problem))
        case = ElementTree.SubElement(self._suite, "testcase", classname=group, name=name)
        if problem:
            ElementTree.SubElement(case, tag, message=problem)
