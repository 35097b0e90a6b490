"""`midrun doctor`: tries each part of the set-up for real, and says how to mend what fails."""

import asyncio
import tempfile
import wave
from collections.abc import AsyncIterator
from pathlib import Path

from telegram.error import InvalidToken, TelegramError

from intake.telegram.bot import cause_of, open_bot
from media import tesseract
from media.errors import MediaError
from memory import views
from memory.database import StoreError
from memory.files import Files
from midrun import wiring
from midrun.commands.doctor_model import check_model
from midrun.commands.findings import Finding, check_agents
from midrun.errors import UserError
from midrun.server.channels import bot_options
from midrun.settings import Settings
from midrun.terminal import out, plain, say

_STYLES = {"ok": "green", "note": "yellow", "FAIL": "red"}


async def doctor(settings: Settings) -> bool:
    """Returns whether nothing failed."""
    is_sound = True
    for check in (check_agents, _check_store, _check_models, _check_bots, _check_media):
        async for finding in check(settings):
            label = plain(f"{finding.state:4} ", _STYLES[finding.state])
            out.print(label + plain(f"{finding.subject}: {finding.text}"), soft_wrap=True)
            if finding.fix:
                say(f"     {finding.fix}", "dim")
            is_sound &= finding.state != "FAIL"
    return is_sound


async def _check_store(settings: Settings) -> AsyncIterator[Finding]:
    try:
        async with wiring.open_store(settings) as store:
            await store.db.read(views.backlog)
        yield Finding("ok", "Store", "PostgreSQL" if settings.database_url else f"SQLite in {settings.data_dir}")
    except (StoreError, UserError) as error:
        yield Finding("FAIL", "Store", str(error), "Check database_url, or that data_dir can be written.")


async def _check_models(settings: Settings) -> AsyncIterator[Finding]:
    models = [settings.model_of(agent) for agent in settings.agents]
    for model in (each for at, each in enumerate(models) if each not in models[:at]):
        async for finding in check_model(model):
            yield finding


async def _check_bots(settings: Settings) -> AsyncIterator[Finding]:
    if not settings.bots:
        yield Finding("note", "Telegram", "no bot", "For one, set MIDRUN_TELEGRAM__TOKEN to a token from @BotFather.")
    for agent, telegram in settings.bots.items():
        bot = open_bot(bot_options(agent, telegram))
        try:
            me, webhook = await bot.get_me(), await bot.get_webhook_info()
        except InvalidToken:
            yield Finding("FAIL", "Telegram", "the token is unknown", "Copy telegram.token again from @BotFather.")
            continue
        except TelegramError as error:
            yield Finding("FAIL", "Telegram", cause_of(error, bot), "Check the network, and telegram.api_url.")
            continue
        finally:
            await bot.request.shutdown()
        yield Finding("ok", "Telegram", f"@{me.username} for agent {agent}")
        if not telegram.allow:
            fix = "Run midrun serve and write to the bot: it tells you the id to put in telegram.allow."
            yield Finding("note", "Telegram", "nobody is allowed yet", fix)
        if telegram.public_url and webhook.last_error_message:
            fix = "Check that telegram.public_url leads to midrun serve over HTTPS."
            yield Finding("note", "Telegram", f"the webhook last failed with: {webhook.last_error_message}", fix)
        if webhook.url and not telegram.public_url:
            yield Finding("note", "Telegram", "a webhook is set", "midrun serve removes it in order to poll.")


async def _check_media(settings: Settings) -> AsyncIterator[Finding]:
    try:
        with tempfile.TemporaryDirectory() as folder:
            async with wiring.open_reader(settings, Files(Path(folder))) as reader:
                await reader.transcriber.load()
                await reader.transcriber.transcribe(_silence(Path(folder) / "note.wav"))
        yield Finding(
            "ok", "Speech", "the hosted service" if settings.speech.base_url else f"Whisper {settings.speech.model}"
        )
    except (MediaError, UserError) as error:
        yield Finding("FAIL", "Speech", str(error), "Check the [speech] settings. A local model is downloaded once.")
    if await asyncio.to_thread(tesseract.languages):
        yield Finding("ok", "Text in images", "Latin and Cyrillic")
    else:
        fix = "For Russian, install Tesseract: apt-get install tesseract-ocr tesseract-ocr-rus"
        yield Finding("note", "Text in images", "Cyrillic cannot be read", fix)


def _silence(path: Path) -> Path:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(bytes(32_000))
    return path
