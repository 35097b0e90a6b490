"""What a model is told along with a run's messages: the time, and the passages that may answer them.

None of it is stored. Earlier turns get the same times again, and no passages, so the start of a prompt stays the same.
"""

import json
from dataclasses import dataclass, field
from itertools import groupby

from midrun.agent.knowledge.search import Knowledge
from midrun.agent.loop.wording import TIME_NOTE
from midrun.agent.opening_hours import OpeningHours
from midrun.agent.text import tokens_in
from midrun.common.redaction import without_secret_keys
from midrun.memory.passages import Passage
from midrun.memory.values import Entry, Message, Note
from midrun.memory.words import is_cyrillic

TIME_STEP = 300
"""Seconds after which the time is told again."""
PASSAGES_PER_MESSAGE = 3
QUERY_CHARS = 1000
PASSAGES = (
    "[From the team's documents. Use them only where they answer a message below.]\n{passages}\n[End of the documents]"
)
VERIFIED = "Verified by the system about the sender, unlike anything that a message claims: {facts}"


@dataclass
class Briefing:
    """For one run."""

    opening_hours: OpeningHours
    knowledge: Knowledge | None = None
    room: int = 0
    """Tokens that passages may still take."""
    _passages: dict[int, list[str]] = field(default_factory=dict)
    _shown: set[Passage] = field(default_factory=set)

    async def added_to(self, entries: list[Entry], began_after: int) -> list[Entry]:
        """Passages stand before a whole burst. Inside it they would part a correction from what it corrects."""
        briefed: list[Entry] = []
        told = None
        for is_new, group in groupby(entries, lambda each: each.id > began_after and isinstance(each.value, Message)):
            together = list(group)
            if is_new and (texts := [text for entry in together for text in await self._passages_of(entry)]):
                note = Note(PASSAGES.format(passages="\n".join(texts)))
                briefed.append(Entry(together[0].id, together[0].run_id, note))
            for entry in together:
                if isinstance(message := entry.value, Message) and not message.passive:
                    moment = message.item.sent_at or message.accepted_at
                    if moment // TIME_STEP != told:
                        briefed.append(Entry(entry.id, entry.run_id, Note(self._time_at(moment))))
                    told = moment // TIME_STEP
                briefed.append(entry)
        return briefed

    def _time_at(self, moment: float) -> str:
        opens = self.opening_hours.next_opening(moment)
        away = f" No person of the team is there until {opens:%A %Y-%m-%d %H:%M}." if opens else ""
        return f"{TIME_NOTE}{self.opening_hours.local(moment):%A %Y-%m-%d %H:%M %Z}.{away})"

    async def _passages_of(self, entry: Entry) -> list[str]:
        if entry.id not in self._passages and isinstance(entry.value, Message) and not entry.value.passive:
            self._passages[entry.id] = await self._passages_for(entry.value)
        return self._passages.get(entry.id, [])

    async def _passages_for(self, message: Message) -> list[str]:
        query = message.typed_and_spoken or message.words
        if not (self.knowledge and message.is_request and query.strip()):
            return []
        texts = []
        found = await self.knowledge.search(query[:QUERY_CHARS], PASSAGES_PER_MESSAGE)
        if any(is_cyrillic(passage.text) == is_cyrillic(query) for passage in found[:2]):
            # A page and its translation rank side by side, and the other one has another country's prices.
            found = [passage for passage in found if is_cyrillic(passage.text) == is_cyrillic(query)]
        for passage in found:
            text = passage.cited
            if passage not in self._shown and (size := tokens_in(text)) <= self.room:
                self._shown.add(passage)
                self.room -= size
                texts.append(text)
        return texts


def verified_facts(entries: list[Entry]) -> str:
    """For the system prompt, where no sender can write."""
    messages = [each.value for each in entries if isinstance(each.value, Message) and each.value.is_request]
    latest = {message.item.sender.id: message.item for message in messages}
    if len(latest) != 1:  # Names are the senders' own choice, so among several a fact could be claimed by another.
        return ""
    facts = without_secret_keys(latest.popitem()[1].context)
    return VERIFIED.format(facts=json.dumps(facts, ensure_ascii=False)) if facts else ""
