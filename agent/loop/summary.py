"""The running summary. It is made off the reply path, and rarely, so that the start of a prompt stays stable."""

from midrun.agent.loop.model_responder import ModelResponder
from midrun.agent.loop.prompts import as_turn, is_answered, size_of, whole_turns
from midrun.agent.models.base import Context, ModelError, Overflow, Rejected, UserTurn
from midrun.agent.text import cut
from midrun.common.events import EventLog
from midrun.common.trouble import Outage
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

log = EventLog("midrun.summary")


class Summarizer:
    def __init__(self, responder: ModelResponder) -> None:
        self._responder = responder

    def is_due(self, session_id: int, entries: list[Entry]) -> bool:
        return len(entries) > DUE_AT_ENTRIES or _size(entries) > self._budget(session_id) * DUE_AT_SHARE

    async def fold(self, db: Database, session_id: int) -> None:
        """Fold the oldest turns into the summary, until only recent ones are left."""
        while session := await db.read(sessions.table.get, session_id):
            entries = await db.read(history.entries, session_id, session.context_after)
            if not (turns := _oldest(entries, self._budget(session_id))):
                return
            try:
                summary, through = await self._fold_turns(session, turns)
            except (ModelError, Outage) as error:
                cause = error.cause if isinstance(error, ModelError) else str(error)
                log.warning("summary failed", extra={"session": session_id, "cause": cause})
                return  # Prompts are trimmed meanwhile, and the next answer asks again.
            await db.write(_store, session, summary, through)

    def _budget(self, session_id: int) -> int:
        return self._responder.limits.of_session(session_id).tokens

    async def _fold_turns(self, session: Session, turns: list[list[Entry]]) -> tuple[str, int]:
        """Returns the new summary, and the last entry in it. Where not all turns are taken at once, fewer are."""
        try:
            return await self._summarize(session, turns), turns[-1][-1].id
        except Rejected as error:
            if len(turns) > 1:
                return await self._fold_turns(session, turns[: len(turns) // 2])
            if isinstance(error, Overflow) or is_answered(turns[0]):
                raise
            return session.summary, turns[0][-1].id  # The provider has never taken this turn, and would not here.

    async def _summarize(self, session: Session, turns: list[list[Entry]]) -> str:
        # The length asked for never shrinks, and the summary so far stands where nothing is cut to fit.
        words = min(int(self._responder.limits.configured.tokens * SUMMARY_SHARE), 1500) // 3
        instructions = f"{INSTRUCTIONS.format(words=words)}\n\nSummary so far:\n{session.summary or '(none)'}"
        new_part = Note("New part:\n" + "\n".join(_line(entry) for turn in turns for entry in turn))
        context = Context(
            instructions, [Entry(1, None, new_part)], [], Usage(), session.id, in_chat=False, may_cut=len(turns) == 1
        )
        return (await self._responder.respond(context)).text


def _oldest(entries: list[Entry], budget: int) -> list[list[Entry]]:
    size, count = _size(entries), len(entries)
    folded: list[list[Entry]] = []
    room = budget * FOLD_SHARE
    for turn in whole_turns(entries)[:-2]:  # The last may be in progress, and the one before is what it refers to.
        is_short = size <= budget * KEEP_SHARE and count <= KEEP_ENTRIES
        if is_short or (folded and _size(turn) > room):
            break
        folded.append(turn)
        size, count, room = size - _size(turn), count - len(turn), room - _size(turn)
    return folded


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
