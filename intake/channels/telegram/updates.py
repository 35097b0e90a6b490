"""An update as an item: who sent it, where, and whether it is meant for the bot."""

import json
import logging
from dataclasses import replace
from datetime import timedelta
from typing import Any, get_args

import telegram
from telegram import Message, MessageEntity, User

from midrun.agent.notices import language_for
from midrun.intake.channel import Arrival, ChatMoved, Incoming
from midrun.intake.channels.telegram.bot import DIRECT, address_of
from midrun.intake.channels.telegram.contents import PLACE, file_of, is_service, payload, typed_text
from midrun.intake.recordings.telegram_rich_text import nodes, rich_text
from midrun.intake.session_keys import Origin
from midrun.memory.table import dump, load
from midrun.memory.values import Command, Item, Sender

UPDATE_KINDS = ["message", "edited_message", "callback_query"]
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
        if press_id(raw):
            return _press(raw, me)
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


def press_id(raw: Any) -> str | None:
    """The id of a button's press, if the update is one."""
    press = raw.get("callback_query") if isinstance(raw, dict) else None
    return str(press["id"]) if isinstance(press, dict) and "id" in press else None


def _press(raw: dict[str, Any], me: User) -> Arrival | None:
    """A press says the button's label, in reply to the message that has the button."""
    press = raw["callback_query"]
    asked = press.get("message", {})
    rows = asked.get("reply_markup", {}).get("inline_keyboard", [])
    # A client can send any data, so only that of a real button counts.
    labels = [button["text"] for row in rows for button in row if button.get("callback_data") == press.get("data", "")]
    if not labels:
        return None
    place = {name: asked[name] for name in PLACE if name in asked}
    arrival = _incoming(raw, place | {"from": press["from"], "text": labels[0], "reply_to_message": asked}, me)
    assert isinstance(arrival, Incoming)
    return replace(arrival, item=replace(arrival.item, ref=None, command=None))


def _bare(body: dict[str, Any]) -> dict[str, Any]:
    text, author = body.get("text") or body.get("caption"), body.get("from")
    chat_id = int(body["chat"]["id"])
    return {
        "message_id": body.get("message_id", 0),
        "date": 1,
        "chat": {"id": chat_id, "type": "private" if chat_id > 0 else "group"},
        "from": {"id": int(author["id"]) if author else chat_id, "is_bot": False, "first_name": ""},
        "text": text if isinstance(text, str) else "[A message that could not be read]",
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
        item = replace(item, command=_command(message, me))
    is_one_to_one = not is_group or (direct and not message.sender_chat)  # A channel's admins write as the channel.
    addressed = bool(item.command) or (
        not is_service(message, body) if is_one_to_one else _addresses(message, body, me)
    )
    item = _with_quoted_file(replace(item, addressed=addressed), message)
    return Incoming(
        Origin(str(chat.id), sender, topic, is_group),
        load(Item, dump(item)),  # The library checks no types, and the store must.
    )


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
    commands: dict[str, Command] = {f"/{command}": command for command in get_args(Command)}
    return commands.get(name) if target in ("", (me.username or "").lower()) else None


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
