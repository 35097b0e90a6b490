"""Drains the outbox. Each mailbox has its own task, so a slow chat holds up no other."""

import asyncio
import logging
import time
from functools import partial

from midrun.common.retry import Outage, retry
from midrun.common.tasks import KeyedTasks, uninterrupted
from midrun.intake.channel import Channel, Readdressed, Refused, Uncertain
from midrun.intake.outgoing import fit_to_channel
from midrun.memory import outbox, sessions
from midrun.memory.database import ANY_KEY, StoreError, Tx
from midrun.memory.outbox import Reply
from midrun.memory.store import Store

UNCERTAIN_SENDS = 3
GIVE_UP_AFTER_HOURS = 24

log = logging.getLogger("midrun.delivery")


class _TryAgain(Outage):
    pass


class Delivery:
    def __init__(self, store: Store, channel: Channel) -> None:
        self._db = store.db
        self._files = store.files
        self._channel = channel
        self._route = outbox.route(channel.agent, "live", channel.name)
        self._tasks = KeyedTasks(self._drain)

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
        while await retry(partial(self._send_next_part, mailbox), _TryAgain):
            pass

    async def _send_next_part(self, mailbox: str) -> bool:
        """False if the mailbox is empty."""
        if reply := await self._db.read(outbox.next_unsent, mailbox):
            await self._channel.pace(reply.address)
            # Cut off, the part would be sent again after the restart.
            await uninterrupted(self._send_part(reply), f"send-{reply.id}")
        return reply is not None

    async def _send_part(self, reply: Reply) -> None:
        if not await self._db.write(outbox.begin_part, reply):
            return None  # A person has taken over.
        ref, doubt = None, reply.error if reply.parts_sent else None
        try:
            parts = self._channel.parts(await fit_to_channel(reply, self._channel.capabilities, self._files))
            for part in parts[reply.parts_sent :][:1]:
                ref = await part()
        except Readdressed as change:
            return await self._db.write(self._follow, reply, change)
        except Refused as error:
            return await self._fail(reply, str(error))
        except Uncertain as error:
            log.warning("reply uncertain", extra={"reply": reply.id, "cause": str(error)})
            if reply.attempts + 1 < UNCERTAIN_SENDS:
                raise _TryAgain(str(error)) from None
            doubt = f"it may not have arrived: {error}"
        except StoreError:
            raise
        except Outage as error:
            if time.time() - reply.queued_at > GIVE_UP_AFTER_HOURS * 3600:
                return await self._fail(reply, f"not delivered within {GIVE_UP_AFTER_HOURS} hours: {error}")
            log.warning("reply delayed", extra={"reply": reply.id, "cause": str(error)})
            await self._db.write(outbox.requeue, reply)
            raise _TryAgain(str(error), error.retry_after) from None
        except Exception as error:  # Tried again, it would block its chat for good.
            log.exception("reply cannot be prepared")
            return await self._fail(reply, f"internal error: {type(error).__name__}")
        is_last = reply.parts_sent + 1 >= len(parts)
        await self._db.write(outbox.finish_part, reply, ref, is_last=is_last, doubt=doubt)
        if is_last and not doubt:
            log.debug("reply sent", extra={"reply": reply.id})
        return None

    def _follow(self, tx: Tx, reply: Reply, change: Readdressed) -> None:
        sessions.move_chat(tx, self._channel.agent, self._channel.name, change.moved.old, change.moved.new)
        outbox.readdress(tx, reply, change.address)

    async def _fail(self, reply: Reply, cause: str) -> None:
        log.warning("reply failed", extra={"reply": reply.id, "cause": cause})
        await self._db.write(outbox.fail, reply, cause)
