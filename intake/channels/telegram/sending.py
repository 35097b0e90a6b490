"""A reply as Telegram messages. Markdown becomes entities, so no text can fail to parse."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import httpx
from telegram import Bot, InputFile, Message, MessageEntity, ReplyParameters
from telegram.error import BadRequest, ChatMigrated, Forbidden, NetworkError, TelegramError

from midrun.intake.channel import ChatMoved, Outgoing, OutgoingFile, Part, Readdressed, Refused, Uncertain
from midrun.intake.channels.telegram.bot import BUSINESS, address_of, cause_of, destination, is_from_proxy, outage_of
from midrun.intake.channels.telegram.buttons import keyboard
from midrun.intake.channels.telegram.markup import entities_of, to_messages
from midrun.intake.formatted_text import Formatted

UPLOAD_SECONDS = 120
BUSINESS_RULE = "the bot has to be connected, with the right to reply, to a chat that has written within 24 hours"

_Send = Callable[..., Awaitable[Message]]


def reply_parts(bot: Bot, outgoing: Outgoing) -> list[Part]:
    body, address = outgoing.reply.body, outgoing.reply.address
    text = body.text if body.text.strip() or outgoing.files else "…" * bool(body.buttons)  # Buttons need a message.
    messages = to_messages(text, markdown=body.is_markdown)
    sends: list[_Send] = [partial(_send_text, bot, text) for text in messages]
    sends += [partial(_send_file, bot, file) for file in outgoing.files]
    chat, _, asked = (body.answers or "").partition(":")
    if sends and chat.startswith("-") and chat == address.partition(":")[0]:  # In a group, show who is being answered.
        sends[0] = partial(sends[0], reply_parameters=ReplyParameters(int(asked), allow_sending_without_reply=True))
    if sends and body.buttons:
        sends[-1] = partial(sends[-1], reply_markup=keyboard(outgoing.reply))
    return [partial(_send, bot, send, address) for send in sends]


async def _send(bot: Bot, send: _Send, address: str) -> str:
    chat_id, _, topic = address.partition(":")
    try:
        sent = await send(**destination(address))
        return f"{address if topic.startswith(BUSINESS) else chat_id}:{sent.message_id}"
    except ChatMigrated as error:
        moved = ChatMoved(chat_id, str(error.new_chat_id))
        raise Readdressed(moved, address_of(moved.new, topic)) from None
    except TelegramError as error:
        if isinstance(error, BadRequest | Forbidden) and not is_from_proxy(error):
            why = cause_of(error, bot)
            raise Refused(f"{why} ({BUSINESS_RULE})" if "business" in why.lower() else why) from None
        cause = error.__cause__
        never_left = isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout | httpx.PoolTimeout)
        if isinstance(error, NetworkError) and isinstance(cause, httpx.HTTPError) and not never_left:
            raise Uncertain(cause_of(error, bot)) from None
        raise outage_of(error, bot) from None


async def _send_text(bot: Bot, text: Formatted, **where: Any) -> Message:
    where["disable_web_page_preview"] = True  # Fetching a preview would send whatever a URL holds to its host.
    entities = MessageEntity.de_list(entities_of(text))
    try:
        return await bot.send_message(text=text.text, entities=entities or None, **where)
    except BadRequest as error:
        if not entities or not any(word in error.message.lower() for word in ("entit", "url")):
            raise
        return await bot.send_message(text=text.spelled_out(), **where)  # The words matter more than their formatting.


async def _send_file(bot: Bot, file: OutgoingFile, **where: Any) -> Message:
    upload = InputFile(await asyncio.to_thread(file.path.read_bytes), file.name)
    if file.is_picture:
        try:
            return await bot.send_photo(photo=upload, write_timeout=UPLOAD_SECONDS, **where)
        except BadRequest:
            pass  # Telegram takes no photo that is very long or large, but takes it as a file.
    return await bot.send_document(document=upload, write_timeout=UPLOAD_SECONDS, **where)
