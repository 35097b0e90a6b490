"""Tells the team's chat when someone waits for a person, or a dependency does."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace

from midrun.agent.notices import Notices
from midrun.common.breaker import Down
from midrun.intake.channel import Channel, TeamChat
from midrun.memory import outbox, sessions
from midrun.memory.database import Database, Tx
from midrun.memory.sessions import Session
from midrun.memory.values import SessionKey

REASON_CHARS = 1000
OUTAGE_ALERT_GAP = 900
"""Seconds within which a dependency that fails again is in the same outage."""


class Alerts:
    def __init__(self, db: Database, notices: Notices, channel: Channel, chat: TeamChat, about: set[str]) -> None:
        """`about` names the agents whose sessions it covers."""
        self._db = db
        self._notices = notices
        self._channel = channel
        self._address = chat.address
        self._remind_after = chat.remind_after
        self._about = about

    async def run(self) -> None:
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
            title = session.title if session.title == session.key else f"{session.title} ({session.key})"
            text = self._notices.get(
                name, None, title=title, minutes=minutes, reason=(session.flag or "")[:REASON_CHARS]
            )
            # It quotes the session, so it is kept with it, and erased with it.
            on_our_channel = replace(session, agent=self._channel.agent, channel=self._channel.name)
            outbox.add(tx, on_our_channel, self._address, outbox.Body(text, "alert"))


def alert_about_outage(tx: Tx, channel: Channel, notices: Notices, down: Down) -> None:
    """Once, however many processes see it, and however its cause is worded from one request to the next."""
    assert channel.team_chat
    key = SessionKey(channel.agent, "live", channel.name, f"outage:{down.dependency}")
    with sessions.locked(tx, sessions.ensure(tx, key)) as session:
        last = outbox.last_of_session(tx, session.id)
        if last is None or last.created_at < down.since - OUTAGE_ALERT_GAP:
            text = notices.get("outage", None, dependency=down.dependency, reason=down.cause[:REASON_CHARS])
            outbox.add(tx, session, channel.team_chat.address, outbox.Body(text, "alert"))
