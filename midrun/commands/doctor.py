"""`midrun doctor`: tries each part of the set-up for real, and says how to mend what fails."""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from datetime import datetime
from pathlib import Path

from midrun import wiring
from midrun.commands.doctor_agents import check_agents, tools_by_agent
from midrun.commands.doctor_model import check_model
from midrun.common.finding import Finding
from midrun.common.trouble import Outage
from midrun.errors import UserError
from midrun.intake.channels import CHANNELS
from midrun.media import tesseract
from midrun.media.errors import MediaError
from midrun.memory import outages
from midrun.memory.database import StoreError
from midrun.memory.file_store import Files
from midrun.settings import Settings
from midrun.stranded import stranded_replies
from midrun.terminal import out, plain, say

_STYLES = {"ok": "green", "note": "yellow", "FAIL": "red"}


async def doctor(settings: Settings) -> bool:
    """Returns whether nothing failed."""
    is_sound = True
    for check in (check_agents, _check_store, _check_models, _check_channels, _check_media):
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
            reported, stranded = await store.db.read(outages.reported), await store.db.read(stranded_replies, settings)
        yield Finding("ok", "Store", "PostgreSQL" if settings.database_url else f"SQLite in {settings.data_dir}")
        for down in reported:
            text = f"{down.dependency} is down since {datetime.fromtimestamp(down.since):%b %d %H:%M:%S}: {down.cause}"
            yield Finding("FAIL", "Running server", text, "Its work waits, and goes on by itself once this is over.")
        for finding in stranded:
            yield finding
    except (StoreError, UserError) as error:
        yield Finding("FAIL", "Store", str(error), "Check database_url, or that data_dir can be written.")


async def _check_models(settings: Settings) -> AsyncIterator[Finding]:
    tools = await tools_by_agent(settings)
    models = [settings.model_of(name) for name, agent in settings.agents.items() if not agent.handler]
    for model in (each for at, each in enumerate(models) if each not in models[:at]):
        own = {agent: specs for agent, specs in tools.items() if settings.model_of(agent) == model}
        async for finding in check_model(model, own):
            yield finding


async def _check_channels(settings: Settings) -> AsyncIterator[Finding]:
    for name, kind in CHANNELS.items():
        if not settings.accounts(name):
            yield Finding("note", kind.title, "not set up", kind.how_to_set_up)
    async with wiring.open_channels(settings) as channels:
        for channel in channels:
            for finding in await channel.check():
                yield finding


async def _check_media(settings: Settings) -> AsyncIterator[Finding]:
    try:
        with tempfile.TemporaryDirectory() as folder:
            async with wiring.open_reader(settings, Files(Path(folder))) as reader:
                yield Finding("ok", "Speech", await reader.transcriber.check())
    except (MediaError, Outage, UserError) as error:
        yield Finding("FAIL", "Speech", str(error), "Check the [speech] settings. A local model is downloaded once.")
    if await asyncio.to_thread(tesseract.languages):
        yield Finding("ok", "Text in images", "Latin, and Cyrillic through Tesseract")
    else:
        fix = "For Russian, install Tesseract: apt-get install tesseract-ocr tesseract-ocr-rus"
        yield Finding("note", "Text in images", "Cyrillic needs Tesseract; the model is told what is unread", fix)
