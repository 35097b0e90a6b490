"""Gives a played conversation its grades, and decides its criteria. The judge is asked only where it has to be."""

from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from midrun.common.tasks import run_together
from midrun.replay.judge import REASON_CHARS, Judge
from midrun.replay.questions import Question, handoff, questions
from midrun.replay.results import Check, Grade, Played

if TYPE_CHECKING:
    from py3langid.langid import LanguageIdentifier

UNKNOWN_LANGUAGE = "unknown"
SURE_OF_QUESTION, SURE_OF_CONVERSATION = 0.55, 0.4


async def with_grades(played: Played, judge: Judge) -> Played:
    """Raises Outage."""
    found = questions(played)
    usual = _language(" ".join(line.words[:300] for line in played.lines[:50]), SURE_OF_CONVERSATION)
    grades: dict[str, Grade] = {}

    async def add(question: Question, before: Question | None) -> None:
        language = _language(question.words[:1000], SURE_OF_QUESTION) or usual or UNKNOWN_LANGUAGE
        grades[question.key] = replace(await _grade(question, before, judge), language=language)

    answered = [(each, before) for each, before in zip(found, [None, *found], strict=False) if each.team]
    # A run that failed says nothing about the agent's answers, and is played again.
    await run_together(*(add(*pair) for pair in answered if all(view.run.status != "failed" for view in pair[0].runs)))
    return replace(played, grades=grades)


async def with_criteria(played: Played, judge: Judge | None) -> Played:
    """Raises Outage."""

    async def decided(check: Check) -> Check:
        if check.criterion is None:
            return check
        return Check(check.name, await judge.failure(check.criterion) if judge else "no model is named to judge it")

    return replace(played, checks=[await decided(check) for check in played.checks])


async def _grade(question: Question, before: Question | None, judge: Judge) -> Grade:
    if not any(line.words for line in question.team):
        return Grade("not gradable", "The team's reply has no words to compare with.")
    if all(line.content.error and not line.content.file and not line.text for line in question.asked):
        return Grade("not gradable", "The customer's file is not in the recording.")
    if (why := handoff(question.runs)) is not None:
        return Grade("handed over", " ".join(["The agent asked for a person:", *why.split()])[:REASON_CHARS])
    earlier = f"Customer: {before.text}\nTeam: {before.team_answer}" if before else ""
    return await judge.grade(question.text, question.team_answer, question.agent_answer, earlier)


def _language(text: str, sure: float) -> str | None:
    """A few words fit many languages, so a short question takes its conversation's."""
    code, chance = _identifier().classify(text)
    return str(code) if chance >= sure and any(map(str.isalpha, text)) else None


@cache
def _identifier() -> "LanguageIdentifier":
    from py3langid.langid import MODEL_FILE, LanguageIdentifier  # It is slow to load, and only grades need it.

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
