"""Fetches what was written while midrun was away. Slack itself repeats an event for five minutes at most."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from midrun.common.events import EventLog
from midrun.common.retry import retry
from midrun.common.trouble import Outage
from midrun.intake.channel import Refused
from midrun.intake.channels.slack.api import Api, NoScope
from midrun.intake.pacing import RateLimit

THREAD_SECONDS = 7 * 86400
"""How old a thread can be for its missed replies to be found."""
SWEEP_RATE = (40, 60)
"""Of the 50 histories a minute that Slack allows, some are left for the chats in which someone writes meanwhile."""
LIVE_PATIENCE = 10
"""Seconds for which a new event waits for the older messages of its chat."""

log = EventLog("midrun.slack")

Store = Callable[[list[dict[str, Any]]], Awaitable[None]]


class CatchUp:
    def __init__(self, api: Api, since: float, store: Store) -> None:
        """`store` is given each chat's missed messages, in order, as the payloads of events."""
        self._api = api
        self._since = since
        self._store = store
        self._done: set[str] = set()
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._is_over = False

    async def sweep(self) -> None:
        """Go through all the app's chats, waiting outages out."""
        limit = RateLimit(*SWEEP_RATE)
        for chat in await retry(self._chats, Outage):
            await limit.enter()
            await retry(partial(self._fetch, chat), Outage)
        self._is_over = True

    async def before_event_in(self, chat: str) -> None:
        """That chat's turn comes at once, so that its messages stay in order."""
        if chat and not self._is_over:
            with suppress(Outage, TimeoutError):
                async with asyncio.timeout(LIVE_PATIENCE):
                    await self._fetch(chat)

    async def _chats(self) -> list[str]:
        """Direct chats first: all that is written there is for the app."""
        found = await self._listed("users.conversations", "channels", types="im,mpim,public_channel,private_channel")
        return sorted((each["id"] for each in found), key=lambda chat: not chat.startswith("D"))

    async def _fetch(self, chat: str) -> None:
        async with self._turns[chat]:
            if chat in self._done:
                return
            # A history has no replies, but says of each thread when its latest came.
            oldest = f"{self._since - THREAD_SECONDS:.6f}"
            messages = await self._listed("conversations.history", "messages", channel=chat, oldest=oldest)
            for root in [each for each in messages if float(each.get("latest_reply", 0)) > self._since]:
                messages += await self._listed("conversations.replies", "messages", channel=chat, ts=root["ts"])
            in_order = sorted({each["ts"]: each for each in messages}.values(), key=lambda each: float(each["ts"]))
            await self._store(
                [{"event": event | {"channel": chat}} for each in in_order for event in self._events(each)]
            )
            self._done.add(chat)

    def _events(self, message: dict[str, Any]) -> list[dict[str, Any]]:
        events = [message] if float(message["ts"]) > self._since else []
        if (edited_at := float(message.get("edited", {}).get("ts", 0))) > self._since:
            # That time is in whole seconds, and this is the last version of its second.
            edit = {"type": "message", "subtype": "message_changed", "message": message}
            events.append(edit | {"ts": f"{int(edited_at)}.999999"})
        return events

    async def _listed(self, method: str, key: str, **params: str) -> list[dict[str, Any]]:
        try:
            return [each async for each in self._api.pages(method, key, **params)]
        except (Refused, NoScope) as error:
            log.warning("missed messages cannot be fetched", extra={"method": method, "cause": str(error)})
            return []
