"""The customers' side of each channel, for many customers at once."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import httpx

from midrun.intake.channels.website.visitors import visitor_of
from scripts.stage import Stage
from tests.channels.website_customer import SITE, plain, replies_in
from tests.fakes import slack, whatsapp
from tests.fakes.telegram import OWNER
from tests.fakes.webhook_caller import WebhookCaller, until_taken
from tests.processes import API_TOKEN

RETRY_SECONDS = 0.3

_MIMES = {"voice": "audio/ogg", "photo": "image/png", "document": "text/plain"}


@dataclass(frozen=True)
class Written:
    id: str
    text: str
    kind: str = "text"
    data: bytes | None = None


class Line:
    channel: str
    fake: Any = None
    """What stands in for the service. Without one, nobody collects the replies."""

    def key(self, user: int) -> str:
        """Of that customer's session."""
        raise NotImplementedError

    async def send(self, user: int, written: Written) -> None:
        """Returns once the customer's next message may follow."""
        raise NotImplementedError

    def received(self) -> list[str]:
        """The texts that have reached any customer."""
        raise NotImplementedError

    async def until_received(self, count: int) -> None:
        await self.fake.until(lambda: len(self.received()) >= count)


class Telegram(Line):
    channel = "telegram"

    def __init__(self, fake: Any) -> None:
        self.fake = fake
        self._write = fake.write

    def key(self, user: int) -> str:
        return str(user)

    async def send(self, user: int, written: Written) -> None:
        if (data := written.data) is None:
            self._write(user, written.text)
        else:
            file = self.fake.photo(data) if written.kind == "photo" else self.fake.file(data, duration=3)
            self._write(user, caption=written.text, **{written.kind: file})

    def received(self) -> list[str]:
        return [message["text"] for message in self.fake.sent]


class TelegramBusiness(Telegram):
    FIRST_USER = 100_000
    """Its customers are not the bot's own, whose rate limits they would share."""

    def __init__(self, fake: Any) -> None:
        super().__init__(fake)
        self._write = fake.write_to_business
        fake.connect(announced=False)

    def key(self, user: int) -> str:
        return f"{OWNER}:b{self.FIRST_USER + user}"

    async def send(self, user: int, written: Written) -> None:
        await super().send(self.FIRST_USER + user, written)


class WhatsApp(Line):
    channel = "whatsapp"

    def __init__(self, fake: Any) -> None:
        self.fake = fake

    def key(self, user: int) -> str:
        return str(whatsapp.user_id(user))

    async def send(self, user: int, written: Written) -> None:
        if written.data is None:
            await self.fake.write(user, written.text)
        else:  # Sound goes as a document, since a voice note could not carry the text.
            file = self.fake.file(written.data, _MIMES[written.kind], caption=written.text)
            await self.fake.write(user, **{"image" if written.kind == "photo" else "document": file})

    def received(self) -> list[str]:
        return [whatsapp.text_of(message) for message in self.fake.delivered]


class Slack(Line):
    """Odd users write by Socket Mode, where an event is sent once and may be lost. Even ones use the Events API."""

    channel = "slack"

    def __init__(self, fake: Any) -> None:
        self.fake = fake

    def key(self, user: int) -> str:
        return f"D{user}"

    async def send(self, user: int, written: Written) -> None:
        files = {"files": [self.fake.file(written.data, mimetype=_MIMES[written.kind])]} if written.data else {}
        event = self.fake.message(user, written.text, **files)
        await (self.fake.emit(event) if user % 2 else self.fake.deliver(event))

    def received(self) -> list[str]:
        return [message["text"] for message in self.fake.sent]


class Http(Line):
    channel = "http"

    def __init__(self, client: httpx.AsyncClient, url: Callable[[], str], callback: Any) -> None:
        self.fake = callback
        self._client = client
        self._url = url

    def key(self, user: int) -> str:
        return f"h{user}"

    async def send(self, user: int, written: Written) -> None:
        await self._post("/v1/messages", API_TOKEN, written, session=self.key(user))

    def received(self) -> list[str]:
        return [reply["text"] for reply in self.fake.replies] if self.fake else []

    async def _post(self, path: str, token: str, written: Written, **fields: str) -> None:
        """As a careful client would: repeated until it is accepted."""
        fields |= {"id": written.id, "text": written.text}
        body: dict[str, Any] = {"data": fields, "files": {"file": written.data}} if written.data else {"json": fields}

        async def post() -> int:
            with suppress(httpx.TransportError):
                response = await self._client.post(self._url() + path, headers=_bearer(token), **body)
                return 200 if response.is_success else response.status_code
            return 0

        await until_taken(post, RETRY_SECONDS)


class Website(Http):
    """Each visitor keeps a tab open."""

    channel = "website"

    def __init__(self, client: httpx.AsyncClient, url: Callable[[], str], browsers: Any) -> None:
        super().__init__(client, url, browsers)
        self._shown: dict[tuple[int, int], str] = {}
        self._tabs: set[int] = set()

    def key(self, user: int) -> str:
        return visitor_of(_token(user), None, "en").chat

    async def send(self, user: int, written: Written) -> None:
        if user not in self._tabs:
            self._tabs.add(user)
            self.fake.later(self._follow(user))
        await self._post("/chat/messages", _token(user), written)

    def received(self) -> list[str]:
        return list(self._shown.values())

    async def _follow(self, user: int) -> None:
        seen = ""
        while True:
            headers = _bearer(_token(user)) | {"Midrun-Seen": seen}
            try:
                response = await self._client.get(f"{self._url()}/chat/messages", headers=headers, timeout=30)
                if response.raise_for_status().status_code == httpx.codes.OK:
                    seen = (page := response.json())["version"]
                    self._shown |= {(user, reply["number"]): plain(reply["text"]) for reply in replies_in(page)}
                    self.fake.notify()
            except httpx.HTTPError:
                await asyncio.sleep(RETRY_SECONDS)


async def open_lines(stage: Stage, url: Callable[[], str], callback: Any = None, **tables: Any) -> dict[str, Line]:
    """Sets every channel up, and returns the lines by a letter. `url` picks a server, which may be down."""
    enter = stage.stack.enter_async_context
    client = await enter(httpx.AsyncClient(timeout=3, limits=httpx.Limits(max_connections=None)))
    meta, workspace = await enter(whatsapp.FakeWhatsApp()), await enter(slack.FakeSlack())
    browsers = await enter(WebhookCaller())
    meta.webhook, workspace.webhook = lambda: f"{url()}/whatsapp/default", lambda: f"{url()}/slack/default"
    stage.configure(
        telegram={"allow": ["*", OWNER]},
        whatsapp=meta.settings,
        slack=workspace.settings() | workspace.settings(by_socket=False),
        website={"origins": [SITE], "messages_per_minute": 100_000},  # All visitors come from one address.
        http={"callback_url": callback.url} if callback else {},
        **tables,
    )
    return {
        "t": Telegram(stage.telegram),
        "b": TelegramBusiness(stage.telegram),
        "w": WhatsApp(meta),
        "s": Slack(workspace),
        "v": Website(client, url, browsers),
        "h": Http(client, url, callback),
    }


def _token(user: int) -> str:
    return f"{user:064x}"


def _bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}
