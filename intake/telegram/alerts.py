"""Tells the team's chat when someone waits for a person, and again each time that the wait has doubled."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace

from agent.notices import Notices
from intake.telegram.updates import CHANNEL
from memory import outbox, sessions
from memory.database import Database, Tx
from memory.sessions import Session

REASON_CHARS = 1000


class Alerts:
    def __init__(
        self, db: Database, notices: Notices, agent: str, chat: int, remind_after: float, about: set[str]
    ) -> None:
        """`agent` is the one whose bot sends the alerts, and `about` those whose sessions they cover."""
        self._db = db
        self._notices = notices
        self._agent = agent
        self._chat = chat
        self._remind_after = remind_after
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
            session.alerted_at = time.time()
            minutes = round((session.alerted_at - session.flagged_at) / 60)
            title = session.title if session.title == session.key else f"{session.title} ({session.key})"
            text = self._notices.get(
                name, None, title=title, minutes=minutes, reason=(session.flag or "")[:REASON_CHARS]
            )
            # It quotes the session, so it is kept with it, and erased with it.
            by_our_bot = replace(session, agent=self._agent, channel=CHANNEL)
            outbox.add(tx, by_our_bot, str(self._chat), outbox.Body(text, "alert"))
