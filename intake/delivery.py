"""Drains the outbox. Each mailbox has its own task, so a slow chat holds up no other."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial

from midrun.agent.session import delays
from midrun.agent.session.delays import REPLY_DELAYED, owes_flag
from midrun.common import tracing
from midrun.common.breaker import Breaker
from midrun.common.events import EventLog
from midrun.common.retry import retry
from midrun.common.tasks import KeyedTasks, uninterrupted
from midrun.common.trouble import GIVE_UP_HOURS, Outage, OwnFault
from midrun.intake import reply_window
from midrun.intake.channel import Channel, Readdressed, Refused, Uncertain
from midrun.intake.outgoing import fit_to_channel
from midrun.memory import outbox, sessions
from midrun.memory.database import ANY_KEY, StoreError, Tx
from midrun.memory.outbox import Reply
from midrun.memory.sessions import UnknownSession
from midrun.memory.store import Store

PAUSES_AFTER_UNCERTAIN = (3, 9)
"""Seconds before a part is sent again although it may have arrived."""
SENDS_AT_ONCE = 32
MOST_MOVES = 5
NOT_DELIVERED = "A reply was not delivered: "
SLOW_TO_FORMAT = 4000
"""Characters. Formatting a longer text on the event loop would hold up every other session."""

log = EventLog("midrun.delivery")


class Delivery:
    def __init__(self, store: Store, channel: Channel, breaker: Breaker) -> None:
        self._db = store.db
        self._files = store.files
        self._channel = channel
        self._breaker = breaker
        self._route = outbox.route(channel.agent, "live", channel.name)
        self._tasks = KeyedTasks(self._drain)
        self._slots = asyncio.Semaphore(SENDS_AT_ONCE)

    async def run(self) -> None:
        """Send the channel's live replies, until cancelled."""
        try:
            with self._db.signals.listen("reply", ANY_KEY, self._wake):
                self._wake(ANY_KEY)
                await asyncio.Future()
        finally:
            await self._tasks.close()

    def _wake(self, mailbox: str) -> None:
        if mailbox == ANY_KEY or outbox.route_of(mailbox) == self._route:
            self._tasks.start(mailbox)

    async def _drain(self, mailbox: str) -> None:
        if mailbox == ANY_KEY:
            for each in await self._db.read(outbox.unsent_mailboxes):
                self._wake(each)
            return
        while await retry(partial(self._send_next_part, mailbox), Outage):
            pass

    async def _send_next_part(self, mailbox: str) -> bool:
        """False if the mailbox is empty. Raises Outage if the part has to be tried again."""
        if (reply := await self._db.read(_next_unsent, mailbox)) is None:
            return False
        try:
            await self._breaker.call(reply.id, partial(self._send_in_turn, reply), proves=bool)
        except Outage as outage:
            if (seconds := time.time() - reply.queued_at) > GIVE_UP_HOURS * 3600:
                await self._fail(reply, f"not delivered within {GIVE_UP_HOURS} hours: {outage}")
                return True
            session = await self._db.read(sessions.table.get, reply.session_id)
            if session and reply.body.kind != "alert" and owes_flag(session, REPLY_DELAYED, seconds):
                await self._db.write(_flag, reply, REPLY_DELAYED + str(outage))
            raise
        except (Refused, OwnFault) as error:
            await self._fail(reply, str(error))
        except StoreError:
            raise
        except Exception as error:  # Tried again, it would block its chat for good.
            log.exception("reply cannot be prepared")
            await self._fail(reply, f"internal error: {type(error).__name__}")
        return True

    async def _send_in_turn(self, reply: Reply) -> bool:
        """Returns whether the channel took a part."""
        await self._channel.pace(reply.address)
        async with self._slots:
            if reply.attempts:  # Few sends may go unanswered, so none is spent on a channel that is not there.
                await self._channel.connect()
            # Cut off, the part would be sent again after the restart.
            return await uninterrupted(self._send_part(reply), f"send-{reply.id}")

    async def _send_part(self, reply: Reply) -> bool:
        capabilities = self._channel.capabilities
        window = capabilities.reply_window
        is_late = window is not None and await self._db.read(_is_late, reply, window)
        split = partial(self._channel.parts, await fit_to_channel(reply, capabilities, self._files, is_late=is_late))
        parts = await asyncio.to_thread(split) if len(reply.body.text) > SLOW_TO_FORMAT else split()
        if not await self._db.write(outbox.begin_part, reply):
            return False  # A person has taken over.
        ref, doubt = None, reply.error if reply.parts_sent else None
        try:
            for part in parts[reply.parts_sent :][:1]:
                with tracing.span(f"deliver {self._channel.name}", {}, reply.body.trace):
                    ref = await part()
        except Readdressed as change:
            await self._db.write(self._follow, reply, change)
            return False
        except Outage as outage:
            log.warning("reply delayed", extra={"reply": reply.id, "cause": str(outage)})
            await self._db.write(outbox.requeue, reply)
            raise
        except Uncertain as error:
            log.warning("reply uncertain", extra={"reply": reply.id, "cause": str(error)})
            if reply.attempts < len(PAUSES_AFTER_UNCERTAIN):
                raise Outage(f"a send went unanswered ({error})", PAUSES_AFTER_UNCERTAIN[reply.attempts]) from None
            doubt = f"it may not have arrived: {error}"
        is_last = reply.parts_sent + 1 >= len(parts)
        await self._db.write(_finish_part, reply, ref, is_last, doubt)
        if is_last and not doubt:
            log.debug("reply sent", extra={"reply": reply.id})
        return not doubt

    def _follow(self, tx: Tx, reply: Reply, change: Readdressed) -> None:
        sessions.move_chat(tx, self._channel.agent, self._channel.name, change.moved.old, change.moved.new)
        outbox.readdress(tx, reply, change.address)

    async def _fail(self, reply: Reply, cause: str) -> None:
        log.warning("reply failed", extra={"reply": reply.id, "cause": cause})
        await self._db.write(_give_up, reply, cause)


def _next_unsent(tx: Tx, mailbox: str) -> Reply | None:
    """It goes to its chat's present id, if that has changed since the message that it answers."""
    reply = outbox.next_unsent(tx, mailbox)
    session = reply and sessions.table.get(tx, reply.session_id)
    if not (reply and session) or session.key == reply.address:
        return reply
    chat: str | None = session.key
    for _ in range(MOST_MOVES):
        if (chat := chat and sessions.former_chat(tx, session.agent, session.channel, chat)) == reply.address:
            return replace(reply, address=session.key)
    return reply


def _is_late(tx: Tx, reply: Reply, window: float) -> bool:
    session = sessions.table.get(tx, reply.session_id)
    # A stranger who is turned away has just written, and has no conversation.
    return bool(session and session.title) and time.time() >= reply_window.closes_at(tx, reply.session_id, window)


def _finish_part(tx: Tx, reply: Reply, ref: str | None, is_last: bool, doubt: str | None) -> None:
    if is_last and doubt:
        _flag(tx, reply, f"Check whether a reply was received: {doubt}")
    elif time.time() - reply.queued_at >= delays.FLAG_AFTER:
        with suppress(UnknownSession), sessions.locked(tx, reply.session_id) as session:
            sessions.withdraw_flag(session, REPLY_DELAYED)
    outbox.finish_part(tx, reply, ref, is_last=is_last, doubt=doubt)


def _give_up(tx: Tx, reply: Reply, cause: str) -> None:
    _flag(tx, reply, NOT_DELIVERED + cause)
    outbox.fail(tx, reply, cause)


def give_up_late(tx: Tx, reply: Reply, cause: str) -> None:
    """The channel took it, and has since reported that it failed. A repeated report changes nothing."""
    sessions.lock(tx, reply.session_id)  # The session is always locked before its replies.
    if outbox.fail_late(tx, reply, cause):
        _flag(tx, reply, NOT_DELIVERED + cause)


def _flag(tx: Tx, reply: Reply, reason: str) -> None:
    with suppress(UnknownSession), sessions.locked(tx, reply.session_id) as session:
        if session.title and reply.body.kind != "alert":  # A stranger who was turned away has no conversation.
            sessions.flag(tx, session, reason)
