"""The one way in: who may write, which session it is, the limits, and one commit."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from midrun.agent.notices import Notices
from midrun.agent.session import handoff, router
from midrun.agent.session.router import BacklogFull, Limits
from midrun.common.events import EventLog
from midrun.intake import presses
from midrun.intake.channel import Arrival, Channel, ChatMoved, Incoming, Outcome, Refusal, Typing, Undelivered
from midrun.intake.delivery import give_up_late
from midrun.intake.session_keys import BadKey, KeyTemplate, Origin
from midrun.memory import erased, inbox, outbox, sessions
from midrun.memory.database import Database, StoreError, Tx
from midrun.memory.values import SessionKey

_COMMAND_NOTICES = {"start": "welcome", "stop": "stopped", "new": "fresh"}

log = EventLog("midrun.intake")


@dataclass(frozen=True)
class Routing:
    """How an agent's messages are sorted into sessions and runs."""

    key: KeyTemplate
    max_messages: int | None


class Admission:
    def __init__(self, db: Database, routings: Mapping[str, Routing], notices: Notices) -> None:
        self._db = db
        self._routings = routings
        self._notices = notices

    def session_key(self, channel: Channel, origin: Origin) -> SessionKey:
        """Raises BadKey."""
        key = origin.session or self._routings[channel.agent].key.render(channel.name, origin)
        return SessionKey(channel.agent, origin.mode, channel.name, key)

    async def admit(self, channel: Channel, arrivals: Sequence[Arrival]) -> list[Outcome]:
        """Raises StoreError if any could not be stored. All may then be given again."""
        by_chat: dict[str, list[Arrival]] = defaultdict(list)
        for arrival in arrivals:
            by_chat[_chat_of(arrival)].append(arrival)
        if len(by_chat) == 1:
            return await self._admit_burst(channel, arrivals)
        bursts = (self._admit_burst(channel, burst) for burst in by_chat.values())
        outcomes = {}
        for chat, result in zip(by_chat, await asyncio.gather(*bursts, return_exceptions=True), strict=True):
            if isinstance(result, BaseException):
                raise result
            outcomes[chat] = iter(result)
        return [next(outcomes[_chat_of(arrival)]) for arrival in arrivals]

    async def _admit_burst(self, channel: Channel, burst: Sequence[Arrival]) -> list[Outcome]:
        """A chat's burst is one transaction, so that a run does not start on a part of it."""
        admins = [await self._commands_as_admin(channel, arrival) for arrival in burst]
        try:
            return await self._db.write(
                lambda tx: [self._store(tx, channel, *each) for each in zip(burst, admins, strict=True)]
            )
        except StoreError:
            raise
        except Exception as error:
            if len(burst) > 1:  # The one at fault must not hold up the others.
                return [outcome for arrival in burst for outcome in await self._admit_burst(channel, [arrival])]
            log.exception("message cannot be stored")
            return [Refusal("internal", f"The message cannot be stored ({type(error).__name__}).")]

    def _store(self, tx: Tx, channel: Channel, arrival: Arrival, is_admin: bool) -> Outcome:
        if isinstance(arrival, ChatMoved):
            sessions.move_chat(tx, channel.agent, channel.name, arrival.old, arrival.new)
            return None
        if isinstance(arrival, Undelivered):
            _record_undelivered(tx, channel, arrival)
            return None
        if isinstance(arrival, Typing):
            with suppress(BadKey):
                router.note_typing(tx, self.session_key(channel, arrival.origin))
            return None
        if press := arrival.item.press:
            if (reply := presses.pressed_reply(tx, channel, arrival, press)) is None:
                return Refusal("not_accepted", "No such button was sent to this chat.")
            if reply.body.approval:
                return presses.decide(tx, channel, arrival.item, press, reply)
            arrival = replace(arrival, item=presses.as_message(tx, arrival.item, press, reply))
        return self._store_message(tx, channel, arrival, is_admin)

    def _store_message(self, tx: Tx, channel: Channel, arrival: Incoming, is_admin: bool) -> Outcome:
        origin, item = arrival.origin, arrival.item
        if erased.has(tx, item) or (arrival.is_follow_up and not self._goes_on(tx, channel, arrival)):
            return None
        if not _is_allowed(tx, channel, origin):
            return self._refuse(tx, channel, arrival, f"stranger:{origin.sender.id}", Refusal("not_allowed"))
        try:
            key = self.session_key(channel, origin)
        except BadKey as error:
            log.warning("message refused", extra={"channel": channel.name, "cause": str(error)})
            return self._refuse(tx, channel, arrival, f"keyless:{item.address}", Refusal("not_accepted", str(error)))
        if origin.alias and sessions.find(tx, replace(key, key=origin.alias)):
            sessions.move_chat(tx, channel.agent, channel.name, origin.alias, origin.chat)
        if item.notifies:
            router.notify(tx, key, item)
            return None
        if item.role == "team" and origin.mode == "live":
            handoff.replied_elsewhere(tx, key, item)
            return None
        if _needs_right(arrival) and not (is_admin or router.takes_part(tx, key, origin.sender.id)):
            return Refusal("no_right")
        notice = None
        if item.command and channel.capabilities.sends_notices:
            notice = self._notices.get(_COMMAND_NOTICES[item.command], origin.sender.language)
        limits = Limits(self._routings[channel.agent].max_messages, channel.capabilities.unread_per_sender)
        try:
            return router.accept(tx, key, item, limits, notice)
        except BacklogFull as error:
            return self._refuse(tx, channel, arrival, key.key, Refusal("too_many", str(error)))

    def _goes_on(self, tx: Tx, channel: Channel, incoming: Incoming) -> bool:
        """Whether its sender may write, and the agent is in a conversation at its address."""
        try:
            session = sessions.find(tx, self.session_key(channel, incoming.origin))
        except BadKey:
            return False
        addresses = [each.item.address for each in inbox.newest(tx, session.id, 20)] if session else []
        return incoming.item.address in addresses and _is_allowed(tx, channel, incoming.origin)

    def _refuse(self, tx: Tx, channel: Channel, incoming: Incoming, key: str, refusal: Refusal) -> Refusal:
        """The sender is told once, however often they try."""
        item = incoming.item
        if channel.capabilities.sends_notices and item.addressed and item.role == "customer" and not item.edits:
            session = SessionKey(channel.agent, incoming.origin.mode, channel.name, key)
            text = self._notices.get(refusal.reason, item.sender.language, id=item.sender.id)
            told_before = self._notices.in_every_language(refusal.reason, id=item.sender.id)
            router.send_notice(tx, session, item.address, text, unless_last=told_before)
        return refusal

    async def _commands_as_admin(self, channel: Channel, arrival: Arrival) -> bool:
        if not (isinstance(arrival, Incoming) and _needs_right(arrival)):
            return False
        return await self._db.read(_is_allowed, channel, arrival.origin) and await channel.is_admin(arrival.origin)


def _chat_of(arrival: Arrival) -> str:
    if isinstance(arrival, Undelivered):
        return f"reply {arrival.reply}"
    return arrival.new if isinstance(arrival, ChatMoved) else arrival.origin.chat


def _record_undelivered(tx: Tx, channel: Channel, news: Undelivered) -> None:
    route = outbox.route(channel.agent, "live", channel.name)
    reply = outbox.by_part(tx, route, news.reply) if isinstance(news.reply, str) else outbox.table.get(tx, news.reply)
    if reply and outbox.route_of(reply.mailbox) == route:
        give_up_late(tx, reply, news.cause)


def _is_allowed(tx: Tx, channel: Channel, origin: Origin) -> bool:
    if channel.allow is None or not channel.allow.isdisjoint(["*", origin.sender.id, origin.chat, origin.alias]):
        return True
    return sessions.former_chat(tx, channel.agent, channel.name, origin.chat) in channel.allow


def _needs_right(incoming: Incoming) -> bool:
    return incoming.origin.is_group and incoming.item.command in ("stop", "new")
