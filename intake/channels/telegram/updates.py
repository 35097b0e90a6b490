"""An update as an item. Whatever has no text or file of its own gets a short description."""

import json
import logging
from dataclasses import replace
from datetime import timedelta
from typing import Any, get_args

import telegram
from telegram import Message, MessageEntity, User

from midrun.agent.notices import language_for
from midrun.intake.channel import Arrival, ChatMoved, Incoming
from midrun.intake.channels.telegram.bot import address_of
from midrun.intake.session_keys import Origin
from midrun.memory.table import dump, load
from midrun.memory.values import Attachment, Command, Item, Kind, Sender

UPDATE_KINDS = ["message", "edited_message", "callback_query"]
NEAR_LENGTH_LIMIT = 3800
"""Clients split a long paste into parts of nearly 4096 characters."""
OLD_EDIT = timedelta(days=1)

_PLACE = {"message_id", "message_thread_id", "is_topic_message", "chat", "date"}
_ENVELOPE = {
    *_PLACE,
    *("from", "sender_chat", "edit_date", "forward_origin", "reply_to_message", "external_reply", "quote"),
    *("via_bot", "reply_markup", "caption"),
}
_SERVICE_WORDS = ("chat", "member", "pinned", "topic", "migrate", "timer", "boost", "access", "connected")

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
    place = {name: asked[name] for name in _PLACE if name in asked}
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
    topic = message.message_thread_id if message.is_topic_message else None
    typed = _with_links(message)
    description, file = _payload(message, body)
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
        title=chat.title if is_group else None,
    )
    item = _with_quote(item, message)
    if is_edit:
        is_old = bool(message.edit_date and message.edit_date - message.date > OLD_EDIT)
        item = replace(item, edits=ref, amends_only=is_old or bool(message.location))
    elif not message.forward_origin:
        item = replace(item, command=_command(message, me))
    addressed = bool(item.command) or (_addresses(message, me) if is_group else not _is_service(message, body))
    return Incoming(
        Origin(str(chat.id), sender, str(topic or ""), is_group),
        load(Item, dump(replace(item, addressed=addressed))),  # The library checks no types, and the store must.
    )


def _sender(message: Message, typed: str) -> Sender:
    if message.sender_chat or not message.from_user:
        chat = message.sender_chat or message.chat
        return Sender(str(chat.id), chat.effective_name or "")
    user = message.from_user
    return Sender(str(user.id), user.full_name or "", language_for(typed, user.language_code))


def _with_links(message: Message) -> str:
    """The text or caption, followed by any link that it hides behind words."""
    entities = (*message.entities, *message.caption_entities)
    links = [f"[Link: {entity.url}]" for entity in entities if entity.url]
    return "\n".join(filter(None, [message.text or message.caption, *links]))


def _payload(message: Message, body: dict[str, Any]) -> tuple[str, Attachment | None]:
    """A description and a file. An animation is also a document, and a venue a location, so the order matters."""
    if message.text:
        return "", None
    if message.animation:
        return "[An animation]", None
    if message.photo:
        return "", _attachment(max(message.photo, key=lambda size: size.width * size.height), "image")
    if sound := message.voice or message.audio:
        return "", _attachment(sound, "voice")
    if video := message.video_note or message.video:
        return "[A video; only its sound is passed on]", _attachment(video, "voice")
    if message.document:
        return "", _attachment(message.document, "file")
    return f"[{_description(message, body)}]", None


def _description(message: Message, body: dict[str, Any]) -> str:
    if message.sticker:
        return f"A sticker {message.sticker.emoji or ''}".strip()
    if place := message.location:
        named = f"{message.venue.title}, {message.venue.address}, " if message.venue else ""
        return f"{'A live location' if place.live_period else 'A location'}: {named}{place.latitude}, {place.longitude}"
    if contact := message.contact:
        return f"A contact: {' '.join(filter(None, [contact.first_name, contact.last_name]))}, {contact.phone_number}"
    if poll := message.poll:
        return f"A poll: {poll.question} ({' / '.join(option.text for option in poll.options)})"
    if dice := message.dice:
        return f"A throw of {dice.emoji}: {dice.value}"
    kinds = ", ".join(name.replace("_", " ") for name in body if name not in _ENVELOPE)
    return f"A message of another kind: {kinds or 'unknown'}"


def _attachment(file: Any, kind: Kind) -> Attachment:
    return Attachment(file.file_unique_id, file.file_id, getattr(file, "file_name", None) or "", kind, file.file_size)


def _is_service(message: Message, body: dict[str, Any]) -> bool:
    names = [name for name in body if name not in _ENVELOPE]
    is_content = message.text or message.effective_attachment
    return not is_content and any(word in name for name in names for word in _SERVICE_WORDS)


def _replied_to(message: Message) -> Message | None:
    """In a topic, every message replies to the one that opened it."""
    replied = message.reply_to_message
    return replied if replied and not replied.forum_topic_created else None


def _with_quote(item: Item, message: Message) -> Item:
    replied = _replied_to(message)
    # A voice note is quoted by its transcript, which the store has.
    whole = (replied.text or replied.caption) if replied and not replied.voice else None
    quote = message.quote.text if message.quote else whole
    if message.external_reply and not quote:
        quote = "a message in another chat"
    return replace(item, quote=quote, reply_to=f"{message.chat.id}:{replied.message_id}" if replied else None)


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


def _addresses(message: Message, me: User) -> bool:
    replied = _replied_to(message)
    if replied and replied.from_user and replied.from_user.id == me.id:
        return True
    kinds: list[str | None] = [MessageEntity.MENTION, MessageEntity.BOT_COMMAND, MessageEntity.TEXT_MENTION]
    marked = message.parse_entities(kinds) if message.text else message.parse_caption_entities(kinds)
    handle = f"@{me.username}".lower()
    return any(
        text.lower().endswith(handle) or (entity.user and entity.user.id == me.id) for entity, text in marked.items()
    )
