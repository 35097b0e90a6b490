"""What a customer and the team hear while an answer waits out an outage."""

import time
from itertools import takewhile

from midrun.agent.notices import Notices, language_of
from midrun.common.trouble import Outage
from midrun.memory import outbox, sessions
from midrun.memory.database import Database, Tx
from midrun.memory.sessions import Session
from midrun.memory.values import Message

NOTICE_AFTER, FLAG_AFTER = 20, 120
"""Seconds."""

ANSWER_DELAYED = "The answer is held up: "
REPLY_DELAYED = "A reply is held up: "


class Delays:
    def __init__(self, db: Database, notices: Notices) -> None:
        self._db = db
        self._notices = notices

    async def report(self, message: Message, since: float, outage: Outage) -> None:
        """The answer to `message` has been waiting since that moment. It is harmless to say so again."""
        seconds = time.time() - since + (outage.retry_after or 0)
        if seconds >= NOTICE_AFTER and not message.passive and await self._db.read(self._has_news, message, seconds):
            await self._db.write(self._tell, message, seconds, str(outage))

    def _has_news(self, tx: Tx, message: Message, seconds: float) -> bool:
        session = sessions.table.get(tx, message.session_id)
        return bool(
            session and (self._owes_notice(tx, session, message) or owes_flag(session, ANSWER_DELAYED, seconds))
        )

    def _tell(self, tx: Tx, message: Message, seconds: float, cause: str) -> None:
        with sessions.locked(tx, message.session_id) as session:
            if self._owes_notice(tx, session, message):
                text = self._notices.get("delayed", language_of(message))
                outbox.add(tx, session, message.item.address, outbox.Body(text, "notice"))
            if owes_flag(session, ANSWER_DELAYED, seconds):
                sessions.flag(tx, session, ANSWER_DELAYED + cause)

    def _owes_notice(self, tx: Tx, session: Session, message: Message) -> bool:
        """One until the next answer, however many outages, messages and restarts there are."""
        if session.mode != "live" or session.held_by:
            return False
        replies = outbox.newest(tx, session, message.item.address, 20)
        since_answer = takewhile(lambda reply: reply.body.kind == "notice", replies)
        return self._notices.in_every_language("delayed").isdisjoint(reply.body.text for reply in since_answer)


def owes_flag(session: Session, beginning: str, seconds: float) -> bool:
    is_flagged = any(reason.startswith(beginning) for reason in session.reasons)
    return session.mode == "live" and bool(session.title) and seconds >= FLAG_AFTER and not is_flagged
