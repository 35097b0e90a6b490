"""What a message holds, as text and a file. Whatever has neither gets a short description."""

from typing import Any

from telegram import ExternalReplyInfo, Message

from midrun.intake.recordings.telegram_rich_text import checklist_text, rich_text
from midrun.memory.values import Attachment, Kind

PLACE = {"message_id", "message_thread_id", "is_topic_message", "direct_messages_topic", "chat", "date"}
_ENVELOPE = {
    *PLACE,
    *("from", "sender_chat", "edit_date", "forward_origin", "reply_to_message", "external_reply", "quote"),
    *("via_bot", "reply_markup", "caption"),
}
_SERVICE_WORDS = ("chat", "member", "pinned", "topic", "migrate", "timer", "boost", "access", "connected")


def typed_text(message: Message, body: dict[str, Any]) -> str:
    """The text or caption, followed by any link that it hides behind words or a button."""
    links = [f"[Link: {entity.url}]" for entity in (*message.entities, *message.caption_entities) if entity.url]
    rows = message.reply_markup.inline_keyboard if message.reply_markup else ()
    links += [f"[Button: {button.text}, {button.url}]" for row in rows for button in row if button.url]
    return "\n".join(filter(None, [message.text or message.caption or rich_text(body.get("rich_message")), *links]))


def payload(message: Message, body: dict[str, Any]) -> tuple[str, Attachment | None]:
    """A description and a file."""
    if message.text or "rich_message" in body:
        return "", None
    if (file := file_of(message)) is None:
        return f"[{_description(message, body)}]", None
    return "", file


def file_of(message: Message | ExternalReplyInfo) -> Attachment | None:
    if message.animation:  # Telegram makes one of any short video without sound. It is a document too.
        return _attachment(message.animation, "voice")
    if message.photo:
        return _attachment(max(message.photo, key=lambda size: size.width * size.height), "image")
    if sound := message.voice or message.audio or message.video_note or message.video:
        return _attachment(sound, "voice")
    return _attachment(message.document, "file") if message.document else None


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
    if checklist := body.get("checklist"):
        return f"A checklist: {checklist_text(checklist)}"
    if added := body.get("checklist_tasks_added"):
        return f"Added to a checklist: {checklist_text(added)}"
    if dice := message.dice:
        return f"A throw of {dice.emoji}: {dice.value}"
    kinds = ", ".join(name.replace("_", " ") for name in body if name not in _ENVELOPE)
    return f"A message of another kind: {kinds or 'unknown'}"


def _attachment(file: Any, kind: Kind) -> Attachment:
    return Attachment(file.file_unique_id, file.file_id, getattr(file, "file_name", None) or "", kind, file.file_size)


def is_service(message: Message, body: dict[str, Any]) -> bool:
    names = [name for name in body if name not in _ENVELOPE]
    is_content = message.text or message.effective_attachment or "rich_message" in body
    return not is_content and any(word in name for name in names for word in _SERVICE_WORDS)
