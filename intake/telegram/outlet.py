"""Replies as Telegram messages. Markdown becomes entities, so no text can fail to parse."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import timedelta
from functools import partial
from typing import Any

import httpx
from telegram import Bot, InputFile, MessageEntity, ReplyParameters
from telegram.error import BadRequest, ChatMigrated, Forbidden, NetworkError, RetryAfter, TelegramError

from intake.delivery import NotSent, Part, Refused, Uncertain
from intake.telegram.bot import cause_of, chat_and_topic
from intake.telegram.markup import to_messages
from intake.telegram.pacing import Pacer
from intake.telegram.updates import CHANNEL
from memory import sessions
from memory.outbox import Reply
from memory.store import Store
from memory.values import Attachment

_Send = Callable[..., Awaitable[object]]


class TelegramOutlet:
    def __init__(self, bot: Bot, store: Store, agent: str) -> None:
        self._bot = bot
        self._store = store
        self._agent = agent
        self._pacer = Pacer()

    async def pace(self, address: str) -> None:
        await self._pacer.wait(chat_and_topic(address)[0])

    def parts(self, reply: Reply) -> Sequence[Part]:
        body = reply.body
        # Only the model writes Markdown: an operator's asterisks, or a name in a notice, stay as they are.
        messages = to_messages(body.text, markdown=body.kind == "answer")
        sends: list[_Send] = [partial(self._send_text, text, entities) for text, entities in messages]
        sends += [partial(self._send_file, body.file)] if body.file else []
        chat_id, topic = chat_and_topic(reply.address)
        if sends and body.answers and chat_id < 0:  # In a group, show who is being answered.
            asked = ReplyParameters(int(body.answers.rpartition(":")[2]), allow_sending_without_reply=True)
            sends[0] = partial(sends[0], reply_parameters=asked)
        return [partial(self._send, send, chat_id, topic) for send in sends]

    async def _send(self, send: _Send, chat_id: int, topic: int | None) -> None:
        try:
            await send(chat_id=chat_id, message_thread_id=topic)
        except ChatMigrated as error:
            await self._store.db.write(sessions.move_chat, self._agent, CHANNEL, str(chat_id), str(error.new_chat_id))
            await self._send(partial(send, reply_parameters=None), error.new_chat_id, topic)
        except RetryAfter as error:
            raise NotSent("rate limited", retry_seconds(error)) from None
        except (BadRequest, Forbidden) as error:
            raise Refused(cause_of(error, self._bot)) from None
        except TelegramError as error:
            cause = error.__cause__
            never_left = isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout | httpx.PoolTimeout)
            went_unanswered = isinstance(error, NetworkError) and isinstance(cause, httpx.HTTPError) and not never_left
            raise (Uncertain if went_unanswered else NotSent)(cause_of(error, self._bot)) from None

    async def _send_text(self, text: str, entities: list[dict[str, Any]], **where: Any) -> None:
        where["disable_web_page_preview"] = True  # Fetching a preview would send whatever a URL holds to its host.
        try:
            await self._bot.send_message(text=text, entities=MessageEntity.de_list(entities) or None, **where)
        except BadRequest as error:
            if not entities or not any(word in error.message.lower() for word in ("entit", "url")):
                raise
            await self._bot.send_message(text=text, **where)  # The words matter more than their formatting.

    async def _send_file(self, file: Attachment, **where: Any) -> None:
        try:
            data = await self._store.files.read(file.identity)
        except FileNotFoundError:
            raise Refused("its file is no longer stored") from None
        await self._bot.send_document(document=InputFile(data, file.name or "file"), write_timeout=120, **where)


def retry_seconds(error: RetryAfter) -> float:
    wait = error.retry_after
    return wait.total_seconds() if isinstance(wait, timedelta) else wait
