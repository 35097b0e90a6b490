"""Decides what becomes of each update, and stores it. Only then may Telegram be told that it has arrived."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from telegram import Bot, ChatMember, User
from telegram.error import TelegramError

from agent import router
from agent.router import BacklogFull, Receipt
from intake.keys import BadKey
from intake.pipeline import Pipeline, log_accepted
from intake.telegram.updates import CHANNEL, Incoming, read_update
from memory import sessions
from memory.database import StoreError, Tx
from memory.values import SessionKey

UNREAD_PER_SENDER = 500

_COMMAND_NOTICES = {"start": "welcome", "stop": "stopped", "new": "fresh"}

log = logging.getLogger("midrun.telegram")


class Receiver:
    def __init__(
        self,
        pipeline: Pipeline,
        agent: str,
        bot: Bot,
        allow: frozenset[str],
        on_work: Callable[[int, str], None],
    ) -> None:
        """`on_work` is given the session and address of each message that the agent will work on."""
        self._pipeline = pipeline
        self._agent = agent
        self._bot = bot
        self._allow = allow
        self._on_work = on_work
        self._policy = replace(pipeline.routings[agent].policy, backlog=UNREAD_PER_SENDER)

    async def receive(self, updates: list[Any], me: User) -> None:
        """Raises StoreError if any could not be stored. All may then be given again."""
        by_chat: dict[str, list[Incoming]] = defaultdict(list)
        for raw in updates:
            if incoming := read_update(raw, me):
                by_chat[incoming.moved[1] if incoming.moved else incoming.origin.chat].append(incoming)
        outcomes = await asyncio.gather(*map(self._receive_chat, by_chat.values()), return_exceptions=True)
        for outcome in filter(None, outcomes):
            raise outcome

    async def _receive_chat(self, burst: list[Incoming]) -> None:
        """A chat's burst is one transaction, so that a run does not start on a part of it."""
        admins = [await self._commands_as_admin(incoming) for incoming in burst]
        try:
            stored = await self._pipeline.store.db.write(
                lambda tx: [self._store(tx, *each) for each in zip(burst, admins, strict=True)]
            )
        except StoreError:
            raise
        except Exception:
            if len(burst) == 1:
                log.exception("update cannot be stored")
            for incoming in burst if len(burst) > 1 else []:  # The one at fault must not hold up the others.
                await self._receive_chat([incoming])
            return
        for incoming, accepted in zip(burst, stored, strict=True):
            if accepted:
                log_accepted(*accepted)
                if incoming.item.addressed and not incoming.item.command:
                    self._on_work(accepted[1].session_id, incoming.item.address)

    def _store(self, tx: Tx, incoming: Incoming, is_admin: bool) -> tuple[SessionKey, Receipt] | None:
        origin, item = incoming.origin, incoming.item
        if incoming.moved:
            sessions.move_chat(tx, self._agent, CHANNEL, *incoming.moved)
            return None
        if not self._is_allowed(incoming):
            self._refuse(tx, incoming, f"stranger:{origin.sender.id}", "not_allowed")
            return None
        try:
            key = self._pipeline.session_key(self._agent, "live", origin)
        except BadKey as error:
            log.error("%s", error)
            self._refuse(tx, incoming, f"keyless:{item.address}", "not_accepted")
            return None
        needs_right = origin.is_group and item.command in ("stop", "new")
        if needs_right and not (is_admin or router.takes_part(tx, key, origin.sender.id)):
            return None
        notice = item.command and self._pipeline.notices.get(_COMMAND_NOTICES[item.command], origin.sender.language)
        try:
            return key, router.accept(tx, key, item, self._policy, notice)
        except BacklogFull:
            self._refuse(tx, incoming, key.key, "too_many")
            return None

    def _refuse(self, tx: Tx, incoming: Incoming, key: str, notice: str) -> None:
        item = incoming.item
        if item.addressed and not item.edits:
            texts = self._pipeline.notices
            text = texts.get(notice, item.sender.language, id=item.sender.id)
            session = SessionKey(self._agent, "live", CHANNEL, key)
            router.tell(
                tx,
                session,
                item.address,
                text,
                unless_last=texts.in_every_language(notice, id=item.sender.id),
            )

    def _is_allowed(self, incoming: Incoming) -> bool:
        return not self._allow.isdisjoint(["*", incoming.origin.sender.id, incoming.origin.chat])

    async def _commands_as_admin(self, incoming: Incoming) -> bool:
        origin = incoming.origin
        if not (origin.is_group and incoming.item.command in ("stop", "new") and self._is_allowed(incoming)):
            return False
        if incoming.is_anonymous_admin:
            return True
        try:
            member = await self._bot.get_chat_member(origin.chat, int(origin.sender.id), read_timeout=3)
        except TelegramError:
            return False
        return member.status in (ChatMember.ADMINISTRATOR, ChatMember.OWNER)
