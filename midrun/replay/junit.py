"""A replay's expectations as a JUnit report."""

import re
from collections.abc import Iterable
from pathlib import Path
from xml.etree import ElementTree

from midrun.replay.results import Played

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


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
