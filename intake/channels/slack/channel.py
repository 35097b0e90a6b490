"""One app in one workspace: events in by Socket Mode or the Events API, and replies out."""

import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from midrun.common.finding import Finding
from midrun.common.setting_types import revealed
from midrun.common.tasks import KeyedTasks, run_together
from midrun.common.trouble import Outage
from midrun.intake.bookmark import Bookmark
from midrun.intake.channel import Accept, Capabilities, Channel, Incoming, Outgoing, Part, Refusal, Refused, TeamChat
from midrun.intake.channels.slack import sending
from midrun.intake.channels.slack.api import Api
from midrun.intake.channels.slack.catching_up import CatchUp
from midrun.intake.channels.slack.checks import check_app
from midrun.intake.channels.slack.directory import Directory
from midrun.intake.channels.slack.events import EventReader, conversation_of
from midrun.intake.channels.slack.settings import SlackSettings
from midrun.intake.channels.slack.socket_mode import Refreshed, listen, open_socket
from midrun.intake.file_hosts import FileGone, FileHosts
from midrun.intake.pacing import Pacer
from midrun.intake.payloads import MALFORMED, Skipped
from midrun.intake.session_keys import Origin
from midrun.media.errors import MediaError
from midrun.memory.file_store import Files
from midrun.memory.values import Attachment

WEBHOOK_PATH = "/slack/{agent}"
FILE_DOMAINS = ("slack.com",)
CHAT = (3, 3.0)
"""One a second on average. Slack allows short bursts, so a quick exchange is not slowed."""
TYPING = "is typing…"


class SlackChannel(Channel):
    capabilities = Capabilities(
        pushes=True,
        sends_notices=True,
        unread_per_sender=500,
        typing_seconds=120,
        buttons=sending.BUTTONS,
        button_chars=sending.BUTTON_CHARS,
        file_bytes=1000e6,
    )

    def __init__(self, name: str, agent: str, settings: SlackSettings) -> None:
        super().__init__(name, agent)
        self.settings = settings
        self.allow = frozenset(settings.allow)
        if settings.alert_chat:
            self.team_chat = TeamChat(settings.alert_chat, settings.remind_minutes * 60)
        self._api = Api(settings)
        self._hosts = FileHosts(settings.title, settings.api_url, FILE_DOMAINS, revealed(settings.bot_token) or "")
        self._directory = Directory(self._api)
        self._reader: EventReader | None = None
        self._catch_up: CatchUp | None = None
        self._pacer = Pacer()
        self._showing_choices = KeyedTasks(self._show_choice)

    async def connect(self) -> list[str]:
        me = await self._identify()
        if not (self.settings.app_token or self.settings.signing_secret):
            raise Outage("Slack is not fully set up: set slack.app_token or slack.signing_secret", needs_person=True)
        way = "Socket Mode" if self.settings.app_token else f"the Events API at {WEBHOOK_PATH.format(agent=self.agent)}"
        lines = [f"Slack: @{me.get('user')} in {me.get('team')} answers for agent {self.agent}, by {way}."]
        return lines + ["Nobody is in slack.allow yet. Write to the app: it tells you your id."] * (not self.allow)

    async def resume(self, accept: Accept, bookmark: Bookmark) -> None:
        if not self.settings.app_token:
            await bookmark.keep(await self._begin_catching_up(accept, bookmark))
        while True:
            with suppress(Refreshed):
                # The socket comes first, so that nothing falls between the history and the events.
                async with open_socket(self._api) as socket:
                    sweep = await self._begin_catching_up(accept, bookmark)
                    await accept(self, [])
                    await run_together(listen(socket, partial(self.take, accept=accept)), bookmark.keep(sweep))

    async def take(self, payload: dict[str, Any], accept: Accept) -> None:
        """Returns once the event or the press is safely stored. Raises Outage or StoreError."""
        if not (arrivals := await self._read(payload)):
            return
        if self._catch_up:
            await self._catch_up.before_event_in(conversation_of(payload))
        outcomes = await accept(self, arrivals)
        if arrivals[0].item.press and not isinstance(outcomes[0], Refusal):
            with suppress(*MALFORMED):
                self._showing_choices.start(json.dumps(sending.with_choice_made(payload)))

    async def fetch(self, file: Attachment, files: Files) -> str:
        url, name = file.source or "", file.name
        if url != file.identity:
            with suppress(FileGone):  # A proxy can say so too, so Slack is asked.
                return await self._download(url, name, files)
        try:
            about = (await self._api.get("files.info", file=file.identity))["file"] or {}
            return await self._download(
                about.get("url_private_download") or about.get("url_private", ""), about.get("name", ""), files
            )
        except Refused as error:
            raise MediaError(f"the file cannot be had: {error}") from None
        except FileGone:
            raise Outage("Slack's file server answered HTTP 404") from None

    def parts(self, outgoing: Outgoing) -> Sequence[Part]:
        return sending.reply_parts(self._api, self._hosts, outgoing)

    async def pace(self, address: str) -> None:
        await self._pacer.wait(address.partition(":")[0], CHAT)

    async def show_typing(self, address: str) -> None:
        await self._set_status(address, TYPING)

    async def hide_typing(self, address: str) -> None:
        await self._set_status(address, "")

    async def is_admin(self, origin: Origin) -> bool:
        return bool(self._directory.about(origin.sender.id).get("is_admin"))

    async def check(self) -> list[Finding]:
        return await check_app(self._api, self.settings, self.agent)

    async def close(self) -> None:
        await self._showing_choices.close()
        await self._api.close()
        await self._hosts.close()

    async def _identify(self) -> dict[str, Any]:
        try:
            me = await self._api.post("auth.test")
        except Refused as error:
            raise Outage(f"{error}; check slack.bot_token", needs_person=True) from None
        self._reader = EventReader(str(me["user_id"]), self._directory)
        return {key: me[key] for key in ("user", "team")}

    async def _read(self, payload: dict[str, Any]) -> list[Incoming]:
        if not self._reader:
            await self._identify()
        assert self._reader
        return [] if isinstance(found := await self._reader.read(payload), Skipped) else found

    async def _begin_catching_up(self, accept: Accept, bookmark: Bookmark) -> Callable[[], Awaitable[None]]:
        async def store(payloads: list[dict[str, Any]]) -> None:
            if arrivals := [arrival for payload in payloads for arrival in await self._read(payload)]:
                await accept(self, arrivals)

        self._catch_up = CatchUp(self._api, await bookmark.read(), store)
        return self._catch_up.sweep

    async def _download(self, url: str, name: str, files: Files) -> str:
        return await self._hosts.download(url, files, may_be_page=Path(name).suffix.lower() in (".html", ".htm"))

    async def _set_status(self, address: str, status: str) -> None:
        chat, _, thread = address.partition(":")
        if thread:  # Only a thread has one.
            with suppress(Refused):
                await self._api.post("assistant.threads.setStatus", channel_id=chat, thread_ts=thread, status=status)

    async def _show_choice(self, update: str) -> None:
        with suppress(Outage, Refused):
            await self._api.post("chat.update", **json.loads(update))
