"""Tells the team's chat when a customer, a call or a dependency waits for a person."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace

from midrun.agent.notices import Notices
from midrun.agent.text import cut
from midrun.common.breaker import Down
from midrun.common.tasks import run_together
from midrun.intake.channel import Channel, TeamChat
from midrun.memory import approvals, history, outbox, sessions
from midrun.memory.approvals import Approval
from midrun.memory.database import Database, Tx
from midrun.memory.sessions import Session
from midrun.memory.values import Answer, Message, SessionKey

REASON_CHARS = 1000
QUOTED_LINES, QUOTED_CHARS = 6, 300
OUTAGE_ALERT_GAP = 900
"""Seconds within which a dependency that fails again is in the same outage."""


class Alerts:
    def __init__(self, db: Database, notices: Notices, channel: Channel, chat: TeamChat, about: set[str]) -> None:
        """`about` names the agents whose sessions it covers."""
        self._db = db
        self._notices = notices
        self._channel = channel
        self._remind_after = chat.remind_after
        self._about = about

    async def run(self) -> None:
        await run_together(self._watch_flags(), self._watch_approvals())

    async def _watch_approvals(self) -> None:
        with self._db.signals.watch("approval") as changed:
            while True:
                changed.clear()
                for approval in await self._db.read(self._new_approvals):
                    with suppress(sessions.UnknownSession):
                        await self._db.write(self._ask, approval.session_id, approval.id)
                await changed.wait()

    def _new_approvals(self, tx: Tx) -> list[Approval]:
        return [each for each in approvals.waiting(tx) if not each.alerted and each.caller.agent in self._about]

    def _ask(self, tx: Tx, session_id: int, approval_id: int) -> None:
        with sessions.locked(tx, session_id) as session:
            approval = approvals.table.get(tx, approval_id)
            if approval is None or approval.alerted or approval.state != "waiting":
                return
            approvals.record_alert(tx, approval)
            said = [each.value for each in history.entries(tx, session.id, limit=3 * QUOTED_LINES)]
            lines = [_quoted(each) for each in said if isinstance(each, Message | Answer)]
            text = self._notices.get(
                "approval",
                None,
                title=_title(session),
                id=approval.id,
                call=f"{approval.tool}({approval.arguments})",
                conversation="\n".join(list(filter(None, lines))[-QUOTED_LINES:]),
            )
            buttons = (self._notices.get("approve", None), self._notices.get("reject", None))
            tell_team(tx, self._channel, session, outbox.Body(text, "alert", buttons=buttons, approval=approval.id))

    async def _watch_flags(self) -> None:
        with self._db.signals.watch("flag") as flagged:
            while True:
                flagged.clear()
                waiting = [each for each in await self._db.read(sessions.flagged) if each.agent in self._about]
                due = [each for each in waiting if self._due_at(each) <= time.time()]
                for session in due:
                    with suppress(sessions.UnknownSession):
                        await self._db.write(self._alert, session.id)
                if not due:
                    next_at = min(map(self._due_at, waiting), default=None)
                    with suppress(TimeoutError):
                        async with asyncio.timeout(next_at and next_at - time.time()):
                            await flagged.wait()

    def _due_at(self, session: Session) -> float:
        """At once, and then each time that the wait has doubled."""
        since = session.flagged_at or 0
        if session.alerted_at is None:
            # Whoever has the conversation is looking at it, and needs no alert for each message.
            return since + (self._remind_after if session.held_by else 0)
        return session.alerted_at + max(self._remind_after, session.alerted_at - since)

    def _alert(self, tx: Tx, session_id: int) -> None:
        with sessions.locked(tx, session_id) as session:
            if session.flagged_at is None:
                return
            name = "still_waiting" if session.alerted_at or session.held_by else "waiting"
            minutes = round((sessions.record_alert(session) - session.flagged_at) / 60)
            text = self._notices.get(
                name, None, title=_title(session), minutes=minutes, reason=(session.flag or "")[:REASON_CHARS]
            )
            tell_team(tx, self._channel, session, outbox.Body(text, "alert"))


def tell_team(tx: Tx, channel: Channel, about: Session, body: outbox.Body) -> None:
    """It quotes the session, so it is kept with it, and erased with it."""
    assert channel.team_chat
    outbox.add(tx, replace(about, agent=channel.agent, channel=channel.name), channel.team_chat.address, body)


def _title(session: Session) -> str:
    title = " ".join(session.title.split())
    return title if title == session.key else f"{title} ({session.key})"


def _quoted(said: Message | Answer) -> str:
    """On one line, so that a customer's words cannot pass for another part of the alert."""
    who, words = (said.item.role, said.words) if isinstance(said, Message) else ("agent", said.text)
    return words and f"> {who}: {' '.join(cut(words, QUOTED_CHARS).split())}"


def alert_about_outage(tx: Tx, channel: Channel, notices: Notices, down: Down) -> None:
    """Once, however many processes see it, and however its cause is worded from one request to the next."""
    assert channel.team_chat
    key = SessionKey(channel.agent, "live", channel.name, f"outage:{down.dependency}")
    with sessions.locked(tx, key) as session:
        last = outbox.last_of_session(tx, session.id)
        if last is None or last.created_at < down.since - OUTAGE_ALERT_GAP:
            text = notices.get("outage", None, dependency=down.dependency, reason=down.cause[:REASON_CHARS])
            outbox.add(tx, session, channel.team_chat.address, outbox.Body(text, "alert"))
