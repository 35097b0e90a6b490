"""Entries of history as the messages of the Python API."""

from typing import TypeGuard

from midrun import values
from midrun.agent.tools.files import attachments_of, opened
from midrun.memory.file_store import Files
from midrun.memory.values import Answer, Message, Note, Step

OUTDATED = "[An outdated button was pressed. Ask what the sender wants.]"


def is_said(value: Message | Step | Answer | Note) -> TypeGuard[Message | Answer]:
    if isinstance(value, Message):
        return not (value.item.decision or value.item.command)
    return isinstance(value, Answer) and not value.is_silence


async def public_message(value: Message | Answer, files: Files) -> values.Message:
    stored = [await opened(each, files) for each in attachments_of(value)]
    if isinstance(value, Answer):
        return values.Message(value.text, "agent", file=stored[0] if stored else None)
    item, content = value.item, value.content
    press = values.Press(item.text, item.quote or "", item.press.outdated) if item.press else None
    return values.Message(
        OUTDATED if press and press.outdated else value.words,  # Code that looks only at the text must not obey it.
        "customer" if item.role == "customer" else "team",
        values.Sender(item.sender.id, item.sender.name, content.language or item.sender.language, item.context),
        content.kind,
        stored[-1] if item.file and content.file else None,
        stored[: len(content.images)],
        content.error,
        item.quote,
        press,
    )
