"""The command menu. What the bot's owner has put there stays."""

import re
from collections.abc import Sequence

from telegram import Bot, BotCommand
from telegram.error import BadRequest

from midrun.agent.notices import Notices
from midrun.common.events import EventLog
from midrun.intake.channels.telegram.bot import cause_of, is_from_proxy

COMMANDS = ("stop", "new")
DESCRIPTION_CHARS = 256

log = EventLog("midrun.telegram")


async def set_menu(bot: Bot, notices: Notices) -> None:
    """English is the menu for every language that has none of its own. Raises TelegramError."""
    general = await bot.get_my_commands()
    for language in (each for each in notices.languages if re.fullmatch("[a-z]{2}", each)):
        code = None if language == "en" else language
        present = await bot.get_my_commands(language_code=code) if code else general
        wanted = _with_ours(present or general, notices, language)
        try:
            if wanted != list(present):
                await bot.set_my_commands(wanted, language_code=code)
        except BadRequest as error:
            if is_from_proxy(error):
                raise
            log.warning("command menu refused", extra={"language": language, "cause": cause_of(error, bot)})


def _with_ours(present: Sequence[BotCommand], notices: Notices, language: str) -> list[BotCommand]:
    ours = [BotCommand(name, notices.get(f"menu_{name}", language).strip()[:DESCRIPTION_CHARS]) for name in COMMANDS]
    return [each for each in present if each.command not in COMMANDS] + ours
