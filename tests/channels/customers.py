"""A customer on each channel, and in each way that it can be set up. The contract suite runs over all of them."""

import asyncio

from tests.channels.messenger_customers import SlackEvents, SlackSocket, WhatsApp
from tests.channels.received import Received
from tests.channels.website_customer import WebsiteVisitor
from tests.fakes.telegram import OWNER, Refusal
from tests.serve.helpers import free_port


class TelegramPolled:
    channel, session, can_be_down = "telegram", "1", True

    def __init__(self, telegram, callback):
        self._telegram = telegram
        self._write = telegram.write
        self.settings = {}

    async def write(self, text, file=None, quoting=None):
        """Returns once midrun has acknowledged the message."""
        fields = {"document": self._telegram.file(file), "caption": text} if file else {"text": text}
        self._write(**fields, **{"reply_to_message": quoting.raw["message"]} if quoting else {})
        self._last = self._telegram.unconfirmed[-1]
        await self._hand_over()

    async def write_while_away(self, texts, come_back):
        """`come_back` starts midrun again."""
        for text in texts:
            self._write(text=text)
        await come_back()
        while self._telegram.unconfirmed:
            await self._hand_over()

    async def deliver_again(self):
        self._telegram.unconfirmed.append(self._last)
        self._telegram.notify()
        await self._hand_over()

    async def press(self, received, label):
        self._telegram.press(received.raw, label)
        await self._hand_over()
        await self._telegram.until(lambda: any(name == "answerCallbackQuery" for name, _ in self._telegram.requests))

    async def received(self, condition):
        return await self._telegram.until(lambda: condition(found := [*map(self._read, self._telegram.sent)]) and found)

    def go_down(self):
        async def refuse(_):
            raise Refusal(502, "Bad Gateway")

        self._telegram.before["sendMessage"] = refuse

    def come_back(self):
        self._telegram.before.clear()

    async def _hand_over(self):
        await self._telegram.confirmed()

    def _read(self, sent):
        files = [sent[kind]["data"] for kind in ("photo", "document") if kind in sent]
        rows = sent.get("reply_markup", {}).get("inline_keyboard", [])
        return Received(sent, sent.get("text", ""), files, [button["text"] for row in rows for button in row])


class TelegramWebhook(TelegramPolled):
    def __init__(self, telegram, callback):
        super().__init__(telegram, callback)
        port = free_port()
        self.settings = {"http": {"port": port}, "telegram": {"public_url": f"http://127.0.0.1:{port}"}}

    async def _hand_over(self):
        await self._telegram.until(lambda: self._telegram.webhook)
        assert await self._telegram.post_to_webhook() == 200


class TelegramBusiness(TelegramPolled):
    session = f"{OWNER}:b1"

    def __init__(self, telegram, callback):
        super().__init__(telegram, callback)
        self._write = telegram.write_to_business
        self.settings = {"telegram": {"allow": [OWNER]}}
        telegram.connect(announced=False)

    def _read(self, sent):
        assert "business_connection_id" in sent
        return super()._read(sent)


class HttpPolled:
    channel, session, can_be_down = "http", "chat", False

    def __init__(self, telegram, callback):
        self._callback = callback
        self._count = 0
        self.settings = {}

    async def write(self, text, file=None, quoting=None):
        self._count += 1
        fields = {"session": self.session, "id": f"m{self._count}", "text": text}
        fields |= {"reply_to": quoting.raw["id"]} if quoting else {}
        self._last = {"data": fields, "files": {"file": file}} if file else {"json": fields}
        await self.deliver_again()

    async def deliver_again(self):
        assert (await self.server.http.post("/v1/messages", **self._last)).status_code == 202

    async def press(self, received, label):
        await self.write(label, quoting=received)

    async def received(self, condition):
        found = []
        async with asyncio.timeout(60):
            while not condition(found):
                found += [await self._read(reply) for reply in await self._after(len(found))]
        return found

    async def _after(self, count):
        query = {"after": count, "wait": 30}
        return (await self.server.http.get(f"/v1/sessions/{self.session}/replies", params=query)).json()["replies"]

    async def _read(self, reply):
        files = [(await self.server.http.get(file["url"])).content for file in reply.get("files", [])]
        return Received(reply, reply["text"], files, reply.get("buttons", []))


class HttpPushed(HttpPolled):
    can_be_down = True

    def __init__(self, telegram, callback):
        super().__init__(telegram, callback)
        self.settings = {"http": {"callback_url": callback.url}}

    def go_down(self):
        self._callback.status = 502

    def come_back(self):
        self._callback.status = 200

    async def _after(self, count):
        return await self._callback.until(lambda: self._callback.replies[count:])


CUSTOMERS = [TelegramPolled, TelegramWebhook, HttpPolled, HttpPushed, WhatsApp, SlackSocket, SlackEvents]
CUSTOMERS += [TelegramBusiness, WebsiteVisitor]
