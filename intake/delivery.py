"""Drains the outbox. Each mailbox has its own task, so a slow chat holds up no other."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from intake.tasks import KeyedTasks
from memory import outbox
from memory.database import ANY_KEY, Database, StoreError
from memory.outbox import Reply

UNCERTAIN_SENDS = 3
GIVE_UP_AFTER_HOURS = 24
LONGEST_PAUSE = 60

Part = Callable[[], Awaitable[None]]

log = logging.getLogger("midrun.delivery")


class Refused(Exception):
    """The channel will never take this reply."""


class NotSent(Exception):
    """It did not go out, and may later."""

    def __init__(self, cause: str, wait: float | None = None) -> None:
        super().__init__(cause)
        self.wait = wait


class Uncertain(Exception):
    """It may have arrived."""


class Outlet(Protocol):
    def parts(self, reply: Reply) -> Sequence[Part]:
        """The sends that make up a reply. Each raises Refused, NotSent or Uncertain."""

    async def pace(self, address: str) -> None:
        """Wait until the channel's rate limits allow another send."""


async def deliver(db: Database, route: str, outlet: Outlet) -> None:
    """Send the replies of one agent's channel, until cancelled."""
    await _Delivery(db, route, outlet).run()


class _Delivery:
    def __init__(self, db: Database, route: str, outlet: Outlet) -> None:
        self._db = db
        self._route = route
        self._outlet = outlet
        self._tasks = KeyedTasks(self._drain)

    async def run(self) -> None:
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
        pause = 0.25
        while reply := await self._db.read(outbox.next_unsent, mailbox):
            await self._outlet.pace(reply.address)
            sending = asyncio.create_task(self._send_next_part(reply), name=f"send-{reply.id}")
            try:
                setback = await asyncio.shield(sending)
            except asyncio.CancelledError:
                await sending  # Cut off, the part would be sent again after the restart.
                raise
            pause = min(pause * 2, LONGEST_PAUSE) if setback else 0.25
            if setback:
                await asyncio.sleep(setback.wait or pause)

    async def _send_next_part(self, reply: Reply) -> NotSent | None:
        """Returns the setback, if the part has to be tried again."""
        attempts = reply.attempts + 1
        if not await self._db.write(outbox.move, reply, reply.state, state="sending", attempts=attempts):
            return None  # A person has taken over.
        doubt = reply.error if reply.parts_sent else None
        try:
            parts = self._outlet.parts(reply)
            for part in parts[reply.parts_sent :][:1]:
                await part()
        except Refused as error:
            await self._fail(reply, str(error))
            return None
        except NotSent as error:
            if time.time() - reply.queued_at > GIVE_UP_AFTER_HOURS * 3600:
                await self._fail(reply, f"not delivered within {GIVE_UP_AFTER_HOURS} hours: {error}")
                return None
            log.warning("reply delayed", extra={"reply": reply.id, "cause": str(error)})
            await self._db.write(outbox.move, reply, "sending", state="queued", attempts=reply.attempts)
            return error
        except Uncertain as error:
            log.warning("reply uncertain", extra={"reply": reply.id, "cause": str(error)})
            if attempts < UNCERTAIN_SENDS:
                return NotSent(str(error))
            doubt = f"it may not have arrived: {error}"
        except StoreError:
            raise
        except Exception as error:  # Tried again, it would block its chat for good.
            log.exception("reply cannot be prepared")
            await self._fail(reply, f"internal error: {type(error).__name__}")
            return None
        sent = reply.parts_sent + 1
        state = "sending" if sent < len(parts) else "uncertain" if doubt else "sent"
        await self._db.write(outbox.move, reply, "sending", state=state, parts_sent=sent, attempts=0, error=doubt)
        if state == "sent":
            log.debug("reply sent", extra={"reply": reply.id})
        return None

    async def _fail(self, reply: Reply, cause: str) -> None:
        log.warning("reply failed", extra={"reply": reply.id, "cause": cause})
        await self._db.write(outbox.move, reply, "sending", state="failed", error=cause)
