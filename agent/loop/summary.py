"""The running summary. It is made off the reply path, and rarely, so that the start of a prompt stays stable."""

import logging

from midrun.agent.loop.model_responder import ModelResponder
from midrun.agent.loop.prompts import as_turn, size_of, whole_turns
from midrun.agent.models.base import Context, ModelError, UserTurn
from midrun.agent.text import cut
from midrun.memory import history, sessions
from midrun.memory.database import Database, Tx
from midrun.memory.sessions import Session
from midrun.memory.values import Entry, Note, Usage

DUE_AT_SHARE, DUE_AT_ENTRIES = 0.7, 240
KEEP_SHARE, KEEP_ENTRIES = 0.3, 80
FOLD_SHARE = 0.5
SUMMARY_SHARE = 0.1

INSTRUCTIONS = (
    "You keep the memory of a long conversation. Rewrite the summary so far to include the new part. "
    "Keep names, numbers, decisions, promises, preferences and open questions; where something was corrected, "
    "keep the correction. Write at most {words} words, in the conversation's language. Give only the summary."
)

log = logging.getLogger("midrun.summary")


class Summarizer:
    def __init__(self, responder: ModelResponder) -> None:
        self._responder = responder

    def is_due(self, entries: list[Entry]) -> bool:
        return len(entries) > DUE_AT_ENTRIES or _size(entries) > self._budget * DUE_AT_SHARE

    async def fold(self, db: Database, session_id: int) -> None:
        """Fold the oldest turns into the summary, until only recent ones are left."""
        while session := await db.read(sessions.table.get, session_id):
            oldest = self._oldest(await db.read(history.entries, session_id, session.context_after))
            if not oldest:
                return
            try:
                summary = await self._summarize(session.summary, oldest)
            except ModelError as error:
                log.warning("summary failed", extra={"session": session_id, "cause": error.cause})
                return  # Prompts are trimmed meanwhile, and the next answer asks again.
            await db.write(_store, session, summary, oldest[-1].id)

    @property
    def _budget(self) -> int:
        return self._responder.limits.tokens

    def _oldest(self, entries: list[Entry]) -> list[Entry]:
        size, count = _size(entries), len(entries)
        folded: list[Entry] = []
        room = self._budget * FOLD_SHARE
        for turn in whole_turns(entries)[:-2]:  # The last may be in progress, and the one before is what it refers to.
            is_short = size <= self._budget * KEEP_SHARE and count <= KEEP_ENTRIES
            if is_short or (folded and _size(turn) > room):
                break
            folded += turn
            size, count, room = size - _size(turn), count - len(turn), room - _size(turn)
        return folded

    async def _summarize(self, summary: str, entries: list[Entry]) -> str:
        tokens = min(int(self._budget * SUMMARY_SHARE), 1500)
        request = f"Summary so far:\n{summary or '(none)'}\n\nNew part:\n" + "\n".join(map(_line, entries))
        instructions = INSTRUCTIONS.format(words=tokens // 3)
        context = Context(instructions, [Entry(1, None, Note(request))], [], Usage(), in_chat=False)
        return cut((await self._responder.respond(context)).text, tokens * 4)


def _size(entries: list[Entry]) -> int:
    return sum(size_of(as_turn(entry.value)) for entry in entries)


def _line(entry: Entry) -> str:
    turn = as_turn(entry.value)
    if isinstance(turn, UserTurn):
        return f"Customer: {turn.parts[0]}"
    calls = [f"Tool {call.name}({call.arguments}): {cut(call.result, 1000)}" for call in turn.calls]
    return "\n".join(calls) or f"Agent: {turn.text}"


def _store(tx: Tx, before: Session, summary: str, through: int) -> None:
    with sessions.locked(tx, before.id) as session:
        if session.context_after == before.context_after:  # Otherwise the sender has started afresh meanwhile.
            sessions.set_summary(session, summary, through)
