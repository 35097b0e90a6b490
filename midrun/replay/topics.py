"""Graded questions grouped by meaning, and the team's replies to them as drafts of knowledge pages."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from midrun.common.trouble import Outage
from midrun.replay.questions import Question, questions
from midrun.replay.results import GRADABLE, Grade, Played

if TYPE_CHECKING:
    from midrun.agent.knowledge.embedder import Embedder

SHOWN = 20
QUESTION_CHARS, ANSWER_CHARS, TITLE_CHARS = 500, 2000, 100
REPLIES_IN_A_DRAFT = 8
DRAFTS_FOLDER = "drafts"
COSTLY = ("wrong", "handed over")

_UNRELATED = (
    "Hello, can you help me with something?\nOf course, what do you need?",
    "Does this come in blue?\nOnly in red and green.",
    "My account is locked\nI have unlocked it, try again.",
    "Is there parking nearby?\nYes, behind the building.",
    "The app keeps crashing\nPlease install the latest version.",
    "Can I move my appointment?\nYes, Tuesday is free.",
    "Who wrote this book?\nIt is by two authors.",
    "Will it rain tomorrow?\nThe forecast says no.",
)


@dataclass(frozen=True, slots=True)
class Example:
    conversation: int
    key: str
    asked: str
    team: str
    answer: str
    grade: Grade


@dataclass(frozen=True)
class Topic:
    rank: int
    examples: list[Example]
    """The most typical first."""

    @property
    def title(self) -> str:
        """A typical question, and a short one if there is any."""
        asked = [" ".join(each.asked.split()) for each in self.examples[:5]]
        return next((each for each in asked if len(each) <= TITLE_CHARS), asked[0][:TITLE_CHARS] + "…")

    @property
    def missed(self) -> list[Example]:
        return [each for each in self.examples if each.grade.verdict != "right"]

    def count(self, *verdicts: str) -> int:
        return sum(each.grade.verdict in verdicts for each in self.examples)

    @property
    def draft_name(self) -> str:
        return f"{DRAFTS_FOLDER}/topic-{self.rank:02}.md"

    @property
    def draft(self) -> str:
        """What the team told those whom the agent failed, the commonest reply first."""
        replies = Counter(each.team.strip() for each in self.missed).most_common(REPLIES_IN_A_DRAFT)
        paragraphs = [re.sub(r"(?m)^#", r"\\#", reply) for reply, _ in replies]
        return "\n\n".join([f"# {self.title}", *paragraphs]) + "\n"


@dataclass
class Topics:
    ranked: list[Topic] = field(default_factory=list)
    """By the number of wrong and handed-over answers."""
    problem: str | None = None

    def __post_init__(self) -> None:
        self._by_question = {(each.conversation, each.key): topic for topic in self.ranked for each in topic.examples}

    @property
    def shown(self) -> list[Topic]:
        return [topic for topic in self.ranked[:SHOWN] if topic.missed]

    def of(self, conversation: int, question: Question) -> Topic | None:
        return self._by_question.get((conversation, question.key))

    def write_drafts(self, out: Path) -> None:
        for earlier in out.glob(f"{DRAFTS_FOLDER}/topic-[0-9][0-9].md"):
            earlier.unlink()
        for topic in self.shown:
            (out / DRAFTS_FOLDER).mkdir(exist_ok=True)
            (out / topic.draft_name).write_text(topic.draft, encoding="utf-8")


async def find_topics(results: Iterable[Played], embedder: "Embedder | None") -> Topics:
    from midrun.replay.clusters import (  # NumPy is slow to import, and only a graded replay needs it.
        clusters,
        word_vectors,
    )

    examples = [
        _example(number, question, question.grade)
        for number, played in enumerate(results)
        for question in questions(played)
        if question.grade and question.grade.verdict in GRADABLE
    ]
    if not examples:
        return Topics()
    texts, vectors, problem = [*map(_meaning, examples), *_UNRELATED], None, "there is no embedding model"
    try:
        vectors = await embedder.embed(texts) if embedder else None
    except Outage as outage:
        problem = str(outage)
    remark = f"Topics are grouped by their words, and not by meaning: {problem}." if vectors is None else None
    vectors = word_vectors(texts) if vectors is None else vectors
    found = clusters(vectors[: len(examples)], vectors[len(examples) :])
    groups = [Topic(0, [examples[at] for at in group]) for group in found]
    groups.sort(key=lambda topic: (-topic.count(*COSTLY), -topic.count("incomplete"), -len(topic.examples)))
    return Topics([Topic(rank, topic.examples) for rank, topic in enumerate(groups, 1)], remark)


def _example(conversation: int, question: Question, grade: Grade) -> Example:
    asked, team = question.words or question.text, "\n".join(filter(None, (line.words for line in question.team)))
    answer = question.agent_answer[:QUESTION_CHARS]
    return Example(conversation, question.key, asked[:QUESTION_CHARS], team[:ANSWER_CHARS], answer, grade)


def _meaning(example: Example) -> str:
    """A question such as "And to Spain?" shows its subject only in the reply."""
    return f"{example.asked}\n{example.team[:QUESTION_CHARS]}"
