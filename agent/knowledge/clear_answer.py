"""Whether a passage answers a question clearly enough to be quoted with no model to judge it.

A search always has a best passage, even for a question that the folder does not answer. The thresholds prefer
silence to a wrong page; `scripts/bench/knowledge.py` counts both.
"""

from midrun.agent.knowledge.query import key_words
from midrun.agent.knowledge.ranking import Match
from midrun.agent.knowledge.search import Knowledge
from midrun.memory.languages import likely_languages
from midrun.memory.passages import Passage
from midrun.memory.words import sought_terms, stems, terms_of, words_of

CLEAR_SHARE, CLEAR_SHARE_WITHOUT_HEADING = 0.6, 0.75
"""Of the question's key words, which the passage must have."""
CLEAR_LEAD = 0.09
"""Meaning is enough by itself from here."""
LEAST_LEAD = -0.03
"""Below this, shared words are chance. It is not zero, since a passage's translation may be a little closer."""

# They ask for a subject's page without naming the subject: "your return policy" is answered under "Returns".
_ANY_PAGE = frozenset(
    stems("policy rules terms conditions information info details правила условия политика информация")
)


async def clear_answer(knowledge: Knowledge, question: str) -> Passage | None:
    words = [word for word in key_words(question) if _ANY_PAGE.isdisjoint(stems(word))]
    matches = await knowledge.matches(question, 3) if words else []
    return next((match.passage for match in matches if _is_clear(match, words)), None)


def _is_clear(match: Match, words: list[str]) -> bool:
    if match.lead is not None and not LEAST_LEAD <= match.lead < CLEAR_LEAD:
        return match.lead >= CLEAR_LEAD
    languages = likely_languages(words_of(match.passage.content))

    def count_in(text: str) -> int:
        terms = {term for word in words_of(text) for term in terms_of(word, languages)}
        return sum(not terms.isdisjoint(sought_terms(word)) for word in words)

    found = count_in(match.passage.content)
    if count_in(match.passage.heading):
        return found >= CLEAR_SHARE * len(words)
    return found >= max(CLEAR_SHARE_WITHOUT_HEADING * len(words), 2)
