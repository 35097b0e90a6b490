"""midrun inside a python-telegram-bot program, which keeps its own commands. It needs BOT_TOKEN.

A bot without code of its own is simpler with midrun's Telegram channel, which also handles edits, albums and retries.
"""

import asyncio
import os
from typing import Any

from plain_function import answer
from telegram import Update
from telegram.ext import Application, ApplicationBuilder, CommandHandler, MessageHandler, PicklePersistence, filters

import midrun

Bot = Application[Any, Any, Any, Any, Any, Any]

support = midrun.App(agent=answer)
relays: dict[int, asyncio.Task[None]] = {}


async def hours(update: Update, context: Any) -> None:
    """What the bot did before."""
    if update.message:
        await update.message.reply_text("We are open from 9 to 18.")


async def pass_on(update: Update, context: Any) -> None:
    if not (message := update.message):
        return
    sent = message.voice or message.document or (message.photo[-1] if message.photo else None)
    file = bytes(await (await sent.get_file()).download_as_bytearray()) if sent else None
    await support.send(str(message.chat_id), message.text or message.caption, file=file, id=str(message.id))
    start_relay(context.application, message.chat_id)


def start_relay(bot: Bot, chat: int) -> None:
    if chat not in relays or relays[chat].done():
        relays[chat] = asyncio.create_task(relay(bot, chat))


async def relay(bot: Bot, chat: int) -> None:
    """The id of the last reply sent is kept, so that a restart goes on from there."""
    sent = bot.bot_data.setdefault("sent", {})
    async for reply in support.replies(str(chat), after=sent.setdefault(chat, 0)):
        await bot.bot.send_message(chat, reply.text)
        sent[chat] = reply.id


async def start(bot: Bot) -> None:
    await support.__aenter__()
    for chat in bot.bot_data.get("sent", {}):
        start_relay(bot, chat)


async def stop(bot: Bot) -> None:
    await support.__aexit__()
    await asyncio.gather(*relays.values(), return_exceptions=True)


def main() -> None:
    api = os.environ.get("BOT_API", "https://api.telegram.org")
    builder = (
        ApplicationBuilder().token(os.environ["BOT_TOKEN"]).base_url(f"{api}/bot").base_file_url(f"{api}/file/bot")
    )
    bot = builder.persistence(PicklePersistence("bot.pickle")).post_init(start).post_stop(stop).build()
    bot.add_handler(CommandHandler("hours", hours))
    understood = filters.TEXT | filters.VOICE | filters.PHOTO | filters.Document.ALL
    bot.add_handler(MessageHandler(understood & ~filters.COMMAND, pass_on))
    bot.run_polling()


if __name__ == "__main__":
    main()
