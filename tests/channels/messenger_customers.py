"""The contract suite's customers on WhatsApp and Slack. Each brings its own fake."""

import filetype

from tests.channels.received import Received
from tests.fakes import slack, whatsapp
from tests.serve.helpers import free_port


class _OnFake:
    can_be_down = True

    async def __aenter__(self):
        await self.fake.__aenter__()
        port = free_port()
        self.settings = {
            "http": {"port": port},
            self.channel: self._set_up(f"http://127.0.0.1:{port}/{self.channel}/default"),
        }
        return self

    async def __aexit__(self, *error):
        await self.fake.__aexit__(*error)
        assert self.fake.violations == []

    async def deliver_again(self):
        await self.fake.deliver(self._last)

    async def received(self, condition):
        return await self.fake.until(lambda: condition(found := self._received()) and found)

    def go_down(self):
        async def refuse(_):
            raise self._refusal()

        self.fake.before[self._sending] = refuse

    def come_back(self):
        self.fake.before.clear()


class WhatsApp(_OnFake):
    channel, session, _sending = "whatsapp", "US.1", "send"

    def __init__(self, telegram, callback):
        self.fake = whatsapp.FakeWhatsApp()

    async def write(self, text, file=None, quoting=None):
        fields = {"text": text}
        if file:
            kind = (mime := filetype.guess_mime(file)).partition("/")[0]
            # A voice note has no caption.
            fields = {kind: self.fake.file(file, mime, **{"voice": True} if kind == "audio" else {"caption": text})}
        self._last = await self.fake.write(**fields, **{"context": {"id": quoting.raw["id"]}} if quoting else {})

    async def write_while_away(self, texts, come_back):
        """They come in one batch, the newest first."""
        messages = [self.fake.message(1, text, ago=-at) for at, text in enumerate(texts)]
        await come_back()
        await self.fake.deliver(*reversed(messages))

    async def press(self, received, label):
        await self.fake.deliver(self.fake.press(received.raw, label))

    def _set_up(self, webhook):
        self.fake.webhook = webhook
        return self.fake.settings

    def _refusal(self):
        return whatsapp.Refusal(131016, "Service unavailable", 503)

    def _received(self):
        return [
            Received(each, whatsapp.text_of(each), _files(each), [one["title"] for one in whatsapp.choices_of(each)])
            for each in self.fake.delivered
        ]


class SlackSocket(_OnFake):
    channel, session, _sending = "slack", "D1", "chat.postMessage"

    def __init__(self, telegram, callback):
        self.fake = slack.FakeSlack()

    async def write(self, text, file=None, quoting=None):
        fields = {"files": [self.fake.file(file, mimetype=filetype.guess_mime(file))]} if file else {}
        if quoting:
            shared = {key: quoting.raw[key] for key in ("ts", "text", "files") if key in quoting.raw}
            fields["attachments"] = [{"is_share": True, "author_id": slack.ME, "channel_id": "D1", **shared}]
        self._last = self.fake.message(1, text, **fields)
        await self.deliver_again()

    async def write_while_away(self, texts, come_back):
        """Their events are lost, so only the history has them."""
        for text in texts:
            self.fake.message(1, text)
        await come_back()

    async def press(self, received, label):
        await self.fake.press({key: value for key, value in received.raw.items() if key != "data"}, label)

    def _set_up(self, webhook):
        return self.fake.settings()

    def _refusal(self):
        return slack.Refusal("service_unavailable", 503)

    def _received(self):
        return [
            Received(each, each["text"], _files(each), [one["text"]["text"] for one in slack.buttons_of(each)])
            for each in self.fake.sent
        ]


class SlackEvents(SlackSocket):
    def _set_up(self, webhook):
        self.fake.webhook = webhook
        return self.fake.settings(by_socket=False)


def _files(sent):
    return [sent["data"]] if "data" in sent else []
