"""A conversation as questions: what a customer wrote before the team replied, and both answers to it.

A question that the team answered is the same however the agent's speed groups its lines into runs.
"""

from dataclasses import dataclass, field
from itertools import groupby

from midrun.agent.tools import hand_to_person
from midrun.memory.views import RunView
from midrun.replay.results import Grade, Played, PlayedLine, answer_of

APART = 7 * 86400
"""After this many seconds of silence, a line neither continues nor answers the one before."""


@dataclass
class Question:
    played: Played
    asked: list[PlayedLine] = field(default_factory=list)
    team: list[PlayedLine] = field(default_factory=list)
    runs: list[RunView] = field(default_factory=list)

    @property
    def key(self) -> str:
        return self.asked[-1].key

    @property
    def text(self) -> str:
        return "\n".join(line.as_text for line in self.asked)

    @property
    def words(self) -> str:
        return "\n".join(filter(None, (line.words for line in self.asked)))

    @property
    def team_answer(self) -> str:
        return "\n".join(line.as_text for line in self.team)

    @property
    def agent_answer(self) -> str:
        return "\n\n".join(filter(None, map(answer_of, self.runs)))

    @property
    def grade(self) -> Grade | None:
        return self.played.grades.get(self.key)

    @property
    def kind(self) -> str:
        """Of its input. Any file counts for more than the text beside it."""
        kinds = {"video" if line.content.is_video else line.content.kind for line in self.asked}
        names = {"voice": "voice", "video": "video", "image": "picture", "document": "document", "file": "document"}
        return next((name for kind, name in names.items() if kind in kinds), "text")


def questions(played: Played) -> list[Question]:
    """Where the team never replied, each run's lines are a question."""
    found: list[Question] = []
    for stretch in _stretches(played):
        if stretch.team:
            found.append(stretch)
        else:
            found += [Question(played, list(lines)) for _, lines in groupby(stretch.asked, lambda line: line.run_id)]
    # A run that read into a later question answered that one.
    by_run = {line.run_id: question for question in found for line in question.asked}
    for view in played.runs:
        if view.run.id in by_run:
            by_run[view.run.id].runs.append(view)
    return found


def handoff(runs: list[RunView]) -> str | None:
    """Why the agent asked for a person, if it did."""
    for view in runs:
        for call in view.calls:
            if call.name == hand_to_person.TOOL.spec.name and call.status == "done":
                return str((call.parsed_arguments or {}).get("summary", ""))
    return next((view.run.log.handoff for view in runs if view.run.log.handoff is not None), None)


def _stretches(played: Played) -> list[Question]:
    found, last = [Question(played)], None
    for line in played.lines:
        if (last and line.seconds - last.seconds > APART) or (line.role == "customer" and found[-1].team):
            found.append(Question(played))
        if not line.command:
            (found[-1].asked if line.role == "customer" else found[-1].team).append(line)
        last = line
    return [question for question in found if question.asked]
