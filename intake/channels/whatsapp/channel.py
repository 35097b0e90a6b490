"""One phone number: updates in by its webhook, and replies out."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import quote

from cachetools import TTLCache

from midrun.agent.session.router import Receipt
from midrun.common.finding import Finding
from midrun.common.setting_types import revealed
from midrun.common.tasks import KeyedTasks
from midrun.common.trouble import Outage
from midrun.intake.channel import Accept, Capabilities, Channel, Incoming, Outgoing, OutgoingFile, Part, Refused
from midrun.intake.channels.whatsapp import sending
from midrun.intake.channels.whatsapp.graph import Graph, NotPassedOn
from midrun.intake.channels.whatsapp.sequence import Sequencer
from midrun.intake.channels.whatsapp.settings import USER_ID, WhatsAppSettings
from midrun.intake.channels.whatsapp.updates import CALLBACK_PREFIX, Settled, read_updates
from midrun.intake.file_hosts import FileGone, FileHosts
from midrun.intake.pacing import Pacer
from midrun.intake.payloads import arrivals_in
from midrun.media.errors import MediaError
from midrun.memory.file_store import Files
from midrun.memory.outbox import Reply
from midrun.memory.values import Attachment

WEBHOOK_PATH = "/whatsapp/{agent}"
FILE_DOMAINS = ("fbsbx.com", "facebook.com", "fbcdn.net", "whatsapp.net")
MARKS_AT_ONCE = 32
OVERALL = (80, 1.05)
RECIPIENT = (45, 270.0)
"""One in six seconds on average, in bursts of up to 45."""


class WhatsAppChannel(Channel):
    def __init__(self, name: str, agent: str, settings: WhatsAppSettings) -> None:
        super().__init__(name, agent)
        self.settings = settings
        self.allow = frozenset(settings.allow)
        self.capabilities = Capabilities(
            pushes=True,
            sends_notices=True,
            unread_per_sender=500,
            typing_seconds=25,
            reply_window=24 * 3600,
            sends_late=bool(settings.template),
            buttons=sending.ROWS,
            button_chars=sending.ROW_DESCRIPTION_UNITS,
            file_bytes=100e6,
            picture_types=frozenset({"image/jpeg", "image/png"}),
            picture_bytes=5e6,
        )
        self._graph = Graph(settings)
        self._hosts = FileHosts(settings.title, settings.api_url, FILE_DOMAINS, revealed(settings.token) or "")
        self._pacer = Pacer(OVERALL)
        self._sequencer = Sequencer()
        self._newest: TTLCache[str, str] = TTLCache(100_000, 3600)
        """By address: the message that typing is shown for."""
        self._marked: TTLCache[str, bool] = TTLCache(100_000, 3600)
        self._marks_at_once = asyncio.Semaphore(MARKS_AT_ONCE)
        self._marking = KeyedTasks(self._mark_read)

    async def connect(self) -> list[str]:
        try:
            who = await self._identify()
        except (Refused, NotPassedOn) as error:  # A token, or a gateway, can allow sending and not looking.
            who = f"the number, which cannot be looked up ({error}),"
        lines = [f"WhatsApp: {who} answers for agent {self.agent}, by a webhook at {self._path}."]
        return lines + ["Nobody is in whatsapp.allow yet. Write to the number: it tells you your id."] * (
            not self.allow
        )

    async def take(self, body: dict[str, Any], accept: Accept) -> None:
        """Returns once the updates about this number are safely stored."""
        updates = read_updates(body, self.settings.phone_number_id or "")
        for update in updates:
            if isinstance(update, Settled):
                self._sequencer.note_settled(update.message_id)
            elif isinstance(update, Incoming) and update.item.role == "customer":
                self._sequencer.note_heard(update.item.address)
        if arrivals := arrivals_in(each for each in updates if not isinstance(each, Settled)):
            for arrival, outcome in zip(arrivals, await accept(self, arrivals), strict=True):
                is_new = isinstance(outcome, Receipt) and not outcome.repeat
                if is_new and isinstance(arrival, Incoming) and not arrival.item.aside:
                    self._newest[arrival.item.address] = arrival.item.edits or arrival.item.id

    async def fetch(self, file: Attachment, files: Files) -> str:
        with suppress(FileGone):  # A link lapses after five minutes, which a queue can outlast.
            return await self._download(file, files)
        try:
            return await self._download(file, files)
        except FileGone:  # WhatsApp has just said that it has the file.
            raise Outage("WhatsApp's file server answered HTTP 404") from None

    def parts(self, outgoing: Outgoing) -> Sequence[Part]:
        return [partial(self._send, outgoing.reply, each) for each in sending.messages_of(outgoing, self.settings)]

    async def pace(self, address: str) -> None:
        await self._sequencer.wait(address)
        await self._pacer.wait(address, RECIPIENT)

    async def show_typing(self, address: str) -> None:
        if message_id := self._newest.get(address):
            await self._mark_read(message_id, typing_indicator={"type": "text"})

    async def check(self) -> list[Finding]:
        try:
            who = await self._identify()
        except Outage as error:
            fix = (
                "Copy the values from the app's page at Meta."
                if error.needs_person
                else "Check the network, and whatsapp.api_url."
            )
            return [Finding("FAIL", "WhatsApp", str(error), fix)]
        except Refused as error:
            fix = "Check whatsapp.phone_number_id, and that the token has whatsapp_business_management."
            return [Finding("FAIL", "WhatsApp", f"the number cannot be looked up: {error}", fix)]
        found = [Finding("ok", "WhatsApp", f"{who} for agent {self.agent}; its webhook must lead to {self._path}")]
        if not self.allow:
            found.append(
                Finding("note", "WhatsApp", "nobody is allowed yet", "Put your phone number in whatsapp.allow.")
            )
        return found

    async def close(self) -> None:
        await self._marking.close()
        await self._graph.close()
        await self._hosts.close()

    @property
    def _path(self) -> str:
        return WEBHOOK_PATH.format(agent=self.agent)

    async def _identify(self) -> str:
        if missing := self.settings.missing:
            raise Outage(f"WhatsApp is not fully set up: set {' and '.join(missing)}", needs_person=True)
        fields = {"fields": "verified_name,display_phone_number"}
        number = await self._graph.ask("GET", str(self._graph.number), params=fields)
        return f"{number.get('verified_name', 'the number')} ({number.get('display_phone_number', self._graph.number)})"

    async def _download(self, file: Attachment, files: Files) -> str:
        try:
            found = await self._graph.ask("GET", quote(file.source or "", safe=""))
        except Refused as error:
            raise MediaError(f"WhatsApp no longer has the file: {error}") from None
        return await self._hosts.download(found.get("url", ""), files, may_be_page="html" in found.get("mime_type", ""))

    async def _send(self, reply: Reply, part: sending.Message | OutgoingFile) -> str:
        message = await sending.uploaded(self._graph, part) if isinstance(part, OutgoingFile) else part
        envelope = {
            "recipient_type": "individual",
            "recipient" if re.fullmatch(USER_ID, reply.address) else "to": reply.address,
            "biz_opaque_callback_data": f"{CALLBACK_PREFIX}{reply.id}",
        }
        message_id = await self._graph.send(envelope | message)
        self._sequencer.note_sent(reply.address, message_id, isinstance(part, OutgoingFile))
        if reply.body.answers and reply.body.answers not in self._marked:
            self._marking.start(reply.body.answers)
        return message_id

    async def _mark_read(self, message_id: str, **more: object) -> None:
        """It marks all earlier ones too. A mark is worth neither a retry, nor a place in the queue of replies."""
        if self._marks_at_once.locked():
            return
        self._marked[message_id] = True
        with suppress(Outage, Refused):
            async with self._marks_at_once:
                await self._graph.post({"status": "read", "message_id": message_id, **more})
