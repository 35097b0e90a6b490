"""One bot: updates in by long polling or a webhook, and replies out."""

import asyncio
from collections.abc import Awaitable, Sequence
from typing import Any, TypeVar

from telegram import ChatMember, User
from telegram.error import InvalidToken, TelegramError

from midrun.agent.notices import Notices
from midrun.common.finding import Finding
from midrun.common.setting_types import revealed
from midrun.intake.channel import Accept, Arrival, Capabilities, Channel, Outgoing, Part, TeamChat
from midrun.intake.channels.telegram import business
from midrun.intake.channels.telegram.bot import DIRECT, cause_of, destination, open_bot, outage_of
from midrun.intake.channels.telegram.buttons import answer_press, query_in
from midrun.intake.channels.telegram.downloads import Downloads
from midrun.intake.channels.telegram.library_logs import keep_out_of_logs
from midrun.intake.channels.telegram.menu import set_menu
from midrun.intake.channels.telegram.pacing import OVERALL, rates_of
from midrun.intake.channels.telegram.sending import reply_parts
from midrun.intake.channels.telegram.settings import TelegramSettings
from midrun.intake.channels.telegram.updates import read_update
from midrun.intake.pacing import Pacer
from midrun.intake.session_keys import Origin
from midrun.memory.file_store import Files
from midrun.memory.values import Attachment

T = TypeVar("T")

POLL_SECONDS = 25
UPDATE_KINDS = ["message", "edited_message", "callback_query", *business.UPDATE_KINDS]
WEBHOOK_PATH = "/telegram/{agent}"


class TelegramChannel(Channel):
    def __init__(self, name: str, agent: str, settings: TelegramSettings) -> None:
        super().__init__(name, agent)
        is_cloud = settings.api_url == TelegramSettings().api_url
        self.settings = settings
        self.allow = frozenset(settings.allow)
        self.capabilities = Capabilities(
            pushes=True,
            sends_notices=True,
            unread_per_sender=500,
            typing_seconds=5,
            buttons=100,
            file_bytes=50e6 if is_cloud else 2000e6,
            picture_types=frozenset({"image/jpeg", "image/png", "image/webp"}),
            picture_bytes=10e6,
        )
        if settings.alert_chat:
            self.team_chat = TeamChat(str(settings.alert_chat), settings.remind_minutes * 60)
        self._restore_logs = keep_out_of_logs(
            (revealed(settings.token) or "").rpartition(":")[2], settings.secret_token
        )
        self._bot = open_bot(settings)
        self._me: User | None = None
        self._downloads = Downloads(self._bot)
        self._pacer = Pacer(OVERALL)
        self._accounts = business.Accounts(self._bot, self.allow)

    async def connect(self) -> list[str]:
        me = self._me = await self._ask(self._bot.get_me())
        way = "webhook" if self.settings.public_url else "long polling"
        lines = [f"Telegram: @{me.username or me.full_name} answers for agent {self.agent}, by {way}."]
        return lines + ["Nobody is in telegram.allow yet. Write to the bot: it tells you your id."] * (not self.allow)

    async def receive(self, accept: Accept) -> None:
        if self.settings.public_url:
            url = self.settings.public_url.rstrip("/") + WEBHOOK_PATH.format(agent=self.agent)
            secret = self.settings.secret_token
            await self._ask(self._bot.set_webhook(url, allowed_updates=UPDATE_KINDS, secret_token=secret))
            return
        await self._ask(self._bot.delete_webhook())  # The backlog is kept.
        # The first poll does not wait, so that the end of an outage shows at once.
        request: dict[str, Any] = {"timeout": 0, "allowed_updates": UPDATE_KINDS}
        while True:
            updates = await self._ask(self._bot.do_api_request("getUpdates", request, read_timeout=POLL_SECONDS + 10))
            await self.take_updates(updates, accept)
            # The next poll confirms this batch. Ids can start again lower, so no older offset is kept.
            request = {"timeout": POLL_SECONDS, "allowed_updates": UPDATE_KINDS}
            if updates:
                request["offset"] = updates[-1]["update_id"] + 1

    async def take_updates(self, updates: list[Any], accept: Accept) -> None:
        """Returns once they are safely stored. Raises Outage."""
        me = self._me = self._me or await self._ask(self._bot.get_me())
        found = [await self._read(update, me) for update in updates]
        outcomes = iter(await accept(self, [arrival for arrivals in found for arrival in arrivals]))
        answers = []
        for update, arrivals in zip(updates, found, strict=True):
            its_outcomes = [next(outcomes) for _ in arrivals]
            answers += [answer_press(self._bot, query, its_outcomes)] if (query := query_in(update)) else []
        await asyncio.gather(*answers)

    async def offer_commands(self, notices: Notices) -> None:
        await self._ask(set_menu(self._bot, notices))

    async def fetch(self, file: Attachment, files: Files) -> str:
        return await self._downloads.fetch(file.source or "", files)

    def parts(self, outgoing: Outgoing) -> Sequence[Part]:
        return reply_parts(self._bot, outgoing)

    async def pace(self, address: str) -> None:
        chat_id = destination(address)["chat_id"]
        await self._pacer.wait(chat_id, *rates_of(chat_id))

    async def show_typing(self, address: str) -> None:
        if not address.partition(":")[2].startswith(DIRECT):  # A channel's direct messages have no indicator.
            await self._ask(self._bot.send_chat_action(action="typing", **destination(address)))

    async def is_admin(self, origin: Origin) -> bool:
        # An anonymous admin writes as the group, and a topic of direct messages is its subscriber's own.
        if origin.sender.id == origin.chat or origin.topic.startswith(DIRECT):
            return True
        try:
            member = await self._bot.get_chat_member(origin.chat, int(origin.sender.id), read_timeout=3)
        except TelegramError:
            return False
        return member.status in (ChatMember.ADMINISTRATOR, ChatMember.OWNER)

    async def check(self) -> list[Finding]:
        try:
            me, webhook = await self._bot.get_me(), await self._bot.get_webhook_info()
        except InvalidToken:
            return [Finding("FAIL", "Telegram", "the token is unknown", "Copy telegram.token again from @BotFather.")]
        except TelegramError as error:
            return [Finding("FAIL", "Telegram", cause_of(error, self._bot), "Check the network, and telegram.api_url.")]
        mode = ", in Business Mode" if me.can_connect_to_business else ""
        found = [Finding("ok", "Telegram", f"@{me.username} for agent {self.agent}{mode}")]
        if me.can_connect_to_business and self.settings.allow == ["*"]:
            fix = "Add the account's own id to telegram.allow. midrun serve logs it when the account connects."
            found.append(Finding("note", "Telegram", "no business account is allowed yet", fix))
        if not self.allow:
            fix = "Run midrun serve and write to the bot: it tells you the id to put in telegram.allow."
            found.append(Finding("note", "Telegram", "nobody is allowed yet", fix))
        if self.settings.public_url and webhook.last_error_message:
            fix = "Check that telegram.public_url leads to midrun serve over HTTPS."
            found.append(
                Finding("note", "Telegram", f"the webhook last failed with: {webhook.last_error_message}", fix)
            )
        if webhook.url and not self.settings.public_url:
            found.append(Finding("note", "Telegram", "a webhook is set", "midrun serve removes it in order to poll."))
        return found

    async def close(self) -> None:
        await self._bot.request.shutdown()
        self._restore_logs()

    async def _read(self, update: Any, me: User) -> Sequence[Arrival]:
        if business.is_business(update):
            return await self._ask(self._accounts.read(update, me))
        return [arrival] if (arrival := read_update(update, me)) else []

    async def _ask(self, request: Awaitable[T]) -> T:
        try:
            return await request
        except TelegramError as error:
            raise outage_of(error, self._bot) from None
