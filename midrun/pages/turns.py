"""A replayed conversation as turns: what was asked, and the agent's answer beside the team's."""

from dataclasses import dataclass, field

from midrun.pages import bubbles
from midrun.pages.bubbles import Bubble, Links, RunCard, Tone
from midrun.replay.compare import Change
from midrun.replay.results import Grade, PlayedLine, Verdict
from midrun.replay.totals import Outcome

TONES: dict[Verdict | None, Tone] = {"right": "good", "incomplete": "warn", "handed over": "warn", "wrong": "bad"}


@dataclass
class Turn:
    asked: list[Bubble] = field(default_factory=list)
    card: RunCard | None = None
    answer: Bubble | None = None
    earlier: Bubble | None = None
    """What the replay named by `--compare` answered, where that differs."""
    team: list[Bubble] = field(default_factory=list)
    grade: Grade | None = None
    earlier_verdict: Verdict | None = None
    is_new: bool = False

    @property
    def tone(self) -> Tone:
        return TONES.get(self.grade.verdict if self.grade else None, "plain")


def turns(outcome: Outcome, links: Links) -> list[Turn]:
    played, comparison = outcome.played, outcome.comparison
    last_lines = {line.run_id: at for at, line in enumerate(played.lines) if line.role == "customer"}
    found = [Turn()]
    by_run: dict[int | None, Turn] = {}
    for at, line in enumerate(played.lines):
        if line.role == "team":
            found[-1].team.append(_bubble(at, line, links))
            continue
        if found[-1].team or by_run.get(played.lines[at - 1].run_id) is found[-1]:
            found.append(Turn())
        found[-1].asked.append(_bubble(at, line, links))
        if line.key in played.grades:
            found[-1].grade, found[-1].earlier_verdict = played.grades[line.key], comparison.verdicts.get(line.key)
        if line.run_id and last_lines[line.run_id] == at:
            by_run[line.run_id] = found[-1]
    read = bubbles.messages_by_run(played.conversation.messages if played.conversation else [])
    earlier, new_runs = {change.run: _earlier(change) for change in comparison.changes}, set(comparison.new_runs)
    for number, view in enumerate(played.runs, 1):
        if (turn := by_run.get(view.run.id)) is None:
            found.append(turn := Turn())
        turn.card, turn.answer = bubbles.run_card(view, read[view.run.id], links), bubbles.of_answer(view, links)
        turn.earlier, turn.is_new = earlier.get(number), number in new_runs
    return found


def _bubble(at: int, line: PlayedLine, links: Links) -> Bubble:
    is_team = line.role == "team"
    status = None if is_team or not line.run_id else bubbles.JOINED if line.delivered else bubbles.STARTED
    return Bubble(
        f"line-{at}",
        "team" if is_team else "customer",
        f"Team: {line.sender}" if is_team and line.sender else line.sender or line.role.capitalize(),
        line.text,
        line.at[:19].replace("T", " ") if isinstance(line.at, str) else f"at {line.at:.10g} s",
        None if line.file_name is None else bubbles.shown_file(line.file_name, line.content, links),
        "Edited" if line.is_edit else "Pressed a button" if line.is_press else "",
        status=status,
    )


def _earlier(change: Change) -> Bubble:
    remark = "It took these messages in other runs" if change.is_regrouped else ""
    return Bubble(f"earlier-{change.run}", "agent", "Earlier replay", change.before or "*No answer*", remark=remark)
