"""What a program can post and collect, by the HTTP API or by `midrun.App`."""

import asyncio
import json
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated

from fastapi import HTTPException
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue

from midrun.agent.session.router import Receipt
from midrun.common import tracing
from midrun.intake import web
from midrun.intake.channel import Channel, Incoming, Services
from midrun.intake.session_keys import Origin
from midrun.intake.web import TEXT_CHARS, Label
from midrun.memory import outbox, views
from midrun.memory.outbox import Reply
from midrun.memory.values import Attachment, Command, Item, Mode, Press, Sender

CONTEXT_CHARS = 4000


def _small(context: dict[str, JsonValue]) -> dict[str, JsonValue]:
    if len(json.dumps(context, ensure_ascii=False, allow_nan=False)) > CONTEXT_CHARS:
        raise ValueError(f"must have at most {CONTEXT_CHARS:,} characters as JSON")
    return context


Facts = Annotated[
    dict[str, JsonValue],
    BeforeValidator(lambda given: json.loads(given[: 2 * CONTEXT_CHARS]) if isinstance(given, str) else given),
    AfterValidator(_small),
]


class NewMessage(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    session: Label = Field(description="The conversation, by your own name for it.")
    text: str | None = Field(None, max_length=TEXT_CHARS)
    id: Label | None = Field(None, description="Unique in the session. A repeat is accepted once, so retries are safe.")
    sender: Label | None = Field(None, alias="from", description="The author.")
    from_id: Label | None = Field(None, description="The author's id, where it differs from their name.")
    context: Facts = Field({}, description="What you vouch for about the author. In a form, as JSON.")
    language: Label | None = Field(None, description="The author's language, such as `ru`.")
    reply_to: Label | None = Field(None, description="The id of the message or reply that this one quotes.")
    edits: Label | None = Field(None, description="The id of the message that this one replaces.")
    command: Command | None = Field(None, description="`stop` ends the run; `new` also starts a fresh context.")
    agent: Label | None = Field(None, description="Needed only where there are several.")
    mode: Mode = "live"


class Notification(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    text: str | None = Field(None, max_length=TEXT_CHARS)
    id: Label | None = Field(None, description="Unique in the session. A repeat is sent once, so retries are safe.")
    channel: Label | None = Field(None, description="Needed only where two channels have a session of this name.")
    agent: Label | None = Field(None, description="Needed only where there are several.")
    mode: Mode = "live"


class Posts:
    """Each method raises HTTPException for what it refuses, and StoreError."""

    def __init__(self, channels: Mapping[str, Channel], services: Services) -> None:
        """`channels` are the API's own, by agent."""
        self._channels = channels
        self._services = services
        self._db = services.store.db

    async def send(self, message: NewMessage, files: Sequence[Attachment]) -> Receipt:
        if not (files or message.command or (message.text or "").strip()):
            raise HTTPException(422, "Give text, a file, or both.")
        channel = self._channel_of(message.agent)
        sender = Sender(message.from_id or message.sender or "", message.sender or "", message.language)
        item = Item(
            message.id or uuid.uuid4().hex,
            message.session,
            message.text or "",
            sender=sender,
            command=message.command,
            edits=message.edits,
            reply_to=message.reply_to,
            press=await self._press(channel, message),
            context=message.context,
        )
        origin = Origin(message.session, sender, mode=message.mode)
        outcomes = await self._services.accept(
            channel, [Incoming(origin, each) for each in web.with_files(item, files)]
        )
        receipts = [web.receipt_of(outcome) for outcome in outcomes]
        return replace(receipts[0], queued=receipts[-1].queued)

    async def notify(self, session: str, notification: Notification, file: Attachment | None) -> None:
        """A session that no channel has yet is begun on this one."""
        if not (file or (notification.text or "").strip()):
            raise HTTPException(422, "Give text, a file, or both.")
        channel, mode = self._channel_of(notification.agent), notification.mode
        found = await self._db.read(views.named, session, channel.agent, mode, notification.channel)
        if len(found) > 1:
            names = ", ".join(f"{each.key} on {each.channel}" for each in found[:10])
            raise HTTPException(409, f"Several sessions go by that name: {names}. Give one's key and `channel`.")
        if not found and notification.channel not in (None, channel.name):
            raise HTTPException(404, f"Nobody has written in a session of that name on {notification.channel}.")
        item_id = f"notification:{notification.id or uuid.uuid4().hex}"
        item = Item(item_id, session, notification.text or "", file, role="team", notifies=True)
        origin = Origin(session, Sender(), mode=mode, session=found[0].key if found else None)
        on_its_channel = Channel(found[0].channel, channel.agent) if found else channel
        if refusal := (await self._services.accept(on_its_channel, [Incoming(origin, item)]))[0]:
            web.receipt_of(refusal)

    async def replies(self, session: str, after: int, wait: float | None, agent: str | None, mode: Mode) -> list[Reply]:
        """Waits for one, up to `wait` seconds or until the server stops."""
        channel = self._channel_of(agent)
        mailbox = outbox.mailbox(channel.agent, mode, channel.name, session)
        is_pushed = mode == "live" and channel.capabilities.pushes
        deadline = None if wait is None else asyncio.get_running_loop().time() + wait
        with self._db.signals.watch("reply", mailbox) as arrived:
            while not self._services.stopping.is_set():
                is_announced = arrived.is_set()
                arrived.clear()
                # A look that will probably find nothing does not queue for the write lock.
                replies = await self._db.read(outbox.after, mailbox, after) if is_pushed or not is_announced else []
                if not is_pushed and (is_announced or any(reply.state == "queued" for reply in replies)):
                    replies = await self._db.write(outbox.collect, mailbox, after)
                    for reply in replies:
                        if reply.state == "queued":
                            tracing.mark(f"deliver {channel.name}", reply.body.trace)
                if replies:
                    return replies
                try:
                    async with asyncio.timeout_at(deadline):
                        await arrived.wait()
                except TimeoutError:
                    break
        return []

    async def _press(self, channel: Channel, message: NewMessage) -> Press | None:
        """A button's label, in reply to its question."""
        if not (message.reply_to and message.reply_to.isdecimal() and len(message.reply_to) < 10):
            return None
        mailbox, number = (
            outbox.mailbox(channel.agent, message.mode, channel.name, message.session),
            int(message.reply_to),
        )
        for reply in await self._db.read(outbox.after, mailbox, number - 1, 1):
            if reply.number == number and message.text in reply.body.buttons:
                return Press(reply.id, reply.body.buttons.index(message.text))
        return None

    def _channel_of(self, agent: str | None) -> Channel:
        return self._channels[web.agent_named(agent, self._channels, self._services.default_agent)]
