"""Telegram Business: the chats of an account that has connected the bot, which answers there in its name."""

import logging
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from telegram import Bot, Chat, User
from telegram.error import BadRequest

from midrun.intake.channel import Incoming
from midrun.intake.channels.telegram.bot import BUSINESS, address_of, is_from_proxy
from midrun.intake.channels.telegram.updates import read_update
from midrun.intake.payloads import DELETED, MALFORMED, checked, unreadable
from midrun.intake.session_keys import Origin
from midrun.memory.values import Item, Sender

UPDATE_KINDS = ["business_connection", "business_message", "edited_business_message", "deleted_business_messages"]

log = logging.getLogger("midrun.telegram")


def is_business(update: Any) -> bool:
    try:
        return any(kind in update for kind in UPDATE_KINDS) or "business_connection_id" in _pressed(update)
    except MALFORMED:
        return False


class Accounts:
    def __init__(self, bot: Bot, allow: Collection[str]) -> None:
        self._bot = bot
        self._allow = allow
        self._owners: dict[str, str] = {}
        """By connection. Its rights can change, which Telegram enforces, but its owner cannot."""

    async def read(self, update: dict[str, Any], me: User) -> list[Incoming]:
        """Raises TelegramError."""
        try:
            if connection := update.get("business_connection"):
                self._note(connection)
                return []
            body = next((update[kind] for kind in UPDATE_KINDS if kind in update), None) or _pressed(update)
            owner = await self._owner_of(body["business_connection_id"])
            # Anyone can connect a bot, and what they write would count as the team's word. So "*" is not enough.
            if owner is None or owner not in self._allow:
                return []
            found = [_in_account(each, body, owner) for each in _as_if_to_the_bot(update, body, me)]
            # The owner who pins a message, or presses the customer's button, has not replied.
            return [
                each for each in found if each.item.role == "customer" or (each.item.addressed and not each.item.press)
            ]
        except MALFORMED:
            unreadable("telegram")
            return []

    async def _owner_of(self, connection_id: str) -> str | None:
        if connection_id not in self._owners:
            try:
                request = {"business_connection_id": connection_id}
                self._note(await self._bot.do_api_request("getBusinessConnection", request))
            except BadRequest as error:
                if is_from_proxy(error):
                    raise
                log.warning("business message skipped: Telegram no longer knows its connection")
        return self._owners.get(connection_id)

    def _note(self, connection: dict[str, Any]) -> None:
        owner = self._owners[connection["id"]] = str(int(connection["user"]["id"]))
        if not connection["is_enabled"]:
            log.warning("business account %s has disconnected the bot", owner)
        elif owner not in self._allow:
            log.warning("business account %s is ignored; to answer its chats, add that id to telegram.allow", owner)
        elif not connection.get("rights", {}).get("can_reply"):
            log.warning("business account %s does not let the bot reply; allow that in its Chatbots settings", owner)


def _pressed(update: dict[str, Any]) -> dict[str, Any]:
    return dict(update.get("callback_query", {}).get("message", {}))


def _as_if_to_the_bot(update: dict[str, Any], body: dict[str, Any], me: User) -> list[Incoming]:
    if "deleted_business_messages" in update:
        chat = str(int(body["chat"]["id"]))
        refs = [f"{chat}:{int(message_id)}" for message_id in body["message_ids"]]
        items = [Item(f"deleted:{ref}", chat, DELETED, sender=Sender(chat), edits=ref, deleted=True) for ref in refs]
        return [Incoming(Origin(chat, item.sender), item) for item in items]
    if "callback_query" not in update:
        # Our own replies come back, and a greeting or an away message is no person's reply.
        is_automatic = body.get("is_from_offline") and body["from"]["id"] != body["chat"]["id"]
        if "sender_business_bot" in body or is_automatic:
            return []
        kind = "message" if "business_message" in update else "edited_message"
        update = {"update_id": update["update_id"], kind: body}
    return [arrival] if isinstance(arrival := read_update(update, me), Incoming) else []


def _in_account(incoming: Incoming, body: dict[str, Any], owner: str) -> Incoming:
    """The account is the chat and each customer a topic, so its id in `allow` admits them all."""
    customer, item = incoming.origin.chat, incoming.item
    address, topic = address_of(customer, BUSINESS + body["business_connection_id"]), BUSINESS + customer

    def here(ref: str | None) -> str | None:
        """The same customer's chat with the bot itself numbers its messages apart."""
        return ref and f"{address}:{ref.partition(':')[2]}"

    item = replace(item, address=address, ref=here(item.ref), edits=here(item.edits), reply_to=here(item.reply_to))
    item = replace(item, title=Chat.de_json(body["chat"]).effective_name)
    if item.sender.id == owner:
        item = replace(item, role="team", command=None, context={}, more_coming=False)
    # No template applies: by `chat.id` all customers would share a session, and by `sender.id` the owner would miss it.
    origin = Origin(owner, item.sender, topic, session=f"{owner}:{topic}")
    return replace(checked(origin, item), is_follow_up=item.deleted)
