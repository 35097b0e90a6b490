"""An update as an item: who sent it, where, and whether it is meant for the bot."""

import json
import logging
import re
from dataclasses import replace
from datetime import timedelta
from typing import Any

import telegram
from telegram import Message, MessageEntity, User

from midrun.agent.notices import language_for
from midrun.intake.channel import Arrival, ChatMoved, Incoming
from midrun.intake.channels.telegram.bot import DIRECT, address_of
from midrun.intake.channels.telegram.buttons import query_in
from midrun.intake.channels.telegram.contents import PLACE, file_of, is_service, payload, typed_text
from midrun.intake.payloads import UNREADABLE, checked, command_in, press_in
from midrun.intake.recordings.telegram_rich_text import nodes, rich_text
from midrun.intake.session_keys import Origin
from midrun.memory.values import Command, Item, Sender

NEAR_LENGTH_LIMIT = 3800
"""Clients split a long paste into parts of nearly 4096 characters."""
OLD_EDIT = timedelta(days=1)

QUOTED_FILE = "[The file is from the message that this one replies to]"

log = logging.getLogger("midrun.telegram")


def read_update(raw: Any, me: User) -> Arrival | None:
    """None for an update that holds no message, or not even a chat to answer."""
    try:
        # Half a surrogate pair cannot be stored.
        raw = json.loads(json.dumps(raw, ensure_ascii=False).encode(errors="replace"))
        if query := query_in(raw):
            return _press(raw, query, me)
        if not (body := raw.get("message") or raw.get("edited_message")):
            return None
        try:
            return _incoming(raw, body, me)
        except Exception:
            log.exception("update partly unreadable")
            return _incoming(raw, _bare(body), me)
    except Exception:
        log.exception("update unreadable")
        return None


def _press(raw: dict[str, Any], query: dict[str, Any], me: User) -> Incoming | None:
    """A client can send any data. Admission checks that we sent such a button here, and fills in its label."""
    if "message" not in query or (press := press_in(str(query.get("data")))) is None:
        return None
    # A message that the bot can no longer see has its chat, and no date.
    place = {name: value for name, value in query["message"].items() if name in PLACE} | {"date": 1}
    arrival = _incoming(raw, place | {"from": query["from"], "text": "A press"}, me)
    assert isinstance(arrival, Incoming)
    item = arrival.item
    # Not by the query's id, since the second half of a double tap has one of its own.
    once = f"press:{press.reply}:{press.choice}:{item.sender.id}"
    return replace(arrival, item=replace(item, id=once, ref=None, press=press, addressed=True))


def _bare(body: dict[str, Any]) -> dict[str, Any]:
    text, author = body.get("text") or body.get("caption"), body.get("from")
    chat_id = int(body["chat"]["id"])
    return {
        "message_id": body.get("message_id", 0),
        "date": 1,
        "chat": {"id": chat_id, "type": "private" if chat_id > 0 else "group"},
        "from": {"id": int(author["id"]) if author else chat_id, "is_bot": False, "first_name": ""},
        "text": text if isinstance(text, str) else UNREADABLE,
    }


def _incoming(raw: dict[str, Any], body: dict[str, Any], me: User) -> Arrival:
    message = Message.de_json(body)
    old, new = message.migrate_from_chat_id, message.migrate_to_chat_id
    if old or new:
        return ChatMoved(str(old or message.chat.id), str(new or message.chat.id))
    chat, is_edit = message.chat, "edited_message" in raw
    is_group = chat.type != "private"
    topic = str(message.message_thread_id or "") if message.is_topic_message else ""
    if direct := message.direct_messages_topic:
        topic = f"{DIRECT}{direct.topic_id}"
    typed = typed_text(message, body)
    description, file = payload(message, body)
    sender = _sender(message, typed)
    ref = f"{chat.id}:{message.message_id}"
    item = Item(
        id=f"{me.id}:{int(raw['update_id'])}",
        address=address_of(chat.id, topic),
        text="\n".join(filter(None, [description, typed])),
        file=file,
        sender=sender,
        ref=ref,
        forwarded_from=_forwarded_from(message),
        album=message.media_group_id,
        more_coming=not is_edit and (bool(message.media_group_id) or len(message.text or "") >= NEAR_LENGTH_LIMIT),
        title=chat.title if is_group and not direct else None,
    )
    item = _with_quote(item, message, body)
    if is_edit:
        is_old = bool(message.edit_date and message.edit_date - message.date > OLD_EDIT)
        item = replace(item, edits=ref, amends_only=is_old or bool(message.location))
    elif not message.forward_origin:
        command = _command(message, me)
        item = replace(item, command=command, context=_context(message, command))
    is_one_to_one = not is_group or (direct and not message.sender_chat)  # A channel's admins write as the channel.
    addressed = bool(item.command) or (
        not is_service(message, body) if is_one_to_one else _addresses(message, body, me)
    )
    item = _with_quoted_file(replace(item, addressed=addressed), message)
    return checked(Origin(str(chat.id), sender, topic, is_group), item)


def _sender(message: Message, typed: str) -> Sender:
    if message.sender_chat or not message.from_user:
        chat = message.sender_chat or message.chat
        return Sender(str(chat.id), chat.effective_name or "")
    user = message.from_user
    return Sender(str(user.id), user.full_name or "", language_for(typed, user.language_code))


def _replied_to(message: Message) -> Message | None:
    """In a topic, every message replies to the one that opened it."""
    replied = message.reply_to_message
    return replied if replied and not replied.forum_topic_created else None


def _with_quote(item: Item, message: Message, body: dict[str, Any]) -> Item:
    replied = _replied_to(message)
    # A voice note is quoted by its transcript, which the store has.
    whole = None
    if replied and not replied.voice:
        whole = replied.text or replied.caption or rich_text(body["reply_to_message"].get("rich_message")) or None
    quote = message.quote.text if message.quote else whole
    if message.external_reply and not quote:
        quote = "a message in another chat"
    return replace(item, quote=quote, reply_to=f"{message.chat.id}:{replied.message_id}" if replied else None)


def _with_quoted_file(item: Item, message: Message) -> Item:
    """A file from another chat, or from talk among others in a group, has not been opened before."""
    quoted = message.external_reply or (_replied_to(message) if message.chat.type != "private" else None)
    if item.file or item.command or not item.addressed or not (file := quoted and file_of(quoted)):
        return item
    return replace(item, text=f"{item.text}\n{QUOTED_FILE}", file=file)


def _forwarded_from(message: Message) -> str | None:
    match message.forward_origin:
        case None:
            return None
        case telegram.MessageOriginUser(sender_user=user):
            return user.full_name
        case telegram.MessageOriginHiddenUser(sender_user_name=name):
            return name
        case telegram.MessageOriginChat(sender_chat=chat) | telegram.MessageOriginChannel(chat=chat):
            return chat.effective_name or "a chat"
    return "someone else"


def _command(message: Message, me: User) -> Command | None:
    name, _, target = (message.text or " ").partition(" ")[0].strip().lower().partition("@")
    return command_in(name) if target in ("", (me.username or "").lower()) else None


def _context(message: Message, command: Command | None) -> dict[str, str]:
    """A payload counts only in the form that a link can carry, so that no sentence passes for a fact."""
    payload = (message.text or "").partition(" ")[2].strip()
    if command == "start" and re.fullmatch(r"[A-Za-z0-9_-]{1,64}", payload):
        return {"start_payload": payload}
    contact, user = message.contact, message.from_user
    if contact and user and contact.user_id == user.id and not message.sender_chat:
        return {"phone_number": "+" + re.sub(r"\D", "", contact.phone_number)}
    return {}


def _addresses(message: Message, body: dict[str, Any], me: User) -> bool:
    replied = _replied_to(message)
    if replied and replied.from_user and replied.from_user.id == me.id:
        return True
    kinds: list[str | None] = [MessageEntity.MENTION, MessageEntity.BOT_COMMAND, MessageEntity.TEXT_MENTION]
    marked = message.parse_entities(kinds) if message.text else message.parse_caption_entities(kinds)
    handle = f"@{me.username}".lower()
    for node in nodes(body.get("rich_message")):
        mentioned = f"@{node.get('username')}{node.get('bot_command', '')}".lower()
        if mentioned.endswith(handle) or (node.get("type") == "text_mention" and node["user"]["id"] == me.id):
            return True
    return any(
        text.lower().endswith(handle) or (entity.user and entity.user.id == me.id) for entity, text in marked.items()
    )
