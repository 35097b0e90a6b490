"""Buttons under a reply, and what the bot owes to a press of one."""

from contextlib import suppress
from typing import Any

from telegram import Bot, InlineKeyboardButton, InlineKeyboardMarkup
from telegram.error import TelegramError

from midrun.intake.channel import Outcome, Refusal
from midrun.intake.payloads import MALFORMED, button_value
from midrun.memory.outbox import Reply

ANSWER_CHARS = 200
PATIENCE = 3
"""Seconds. The next updates wait meanwhile."""


def keyboard(reply: Reply) -> InlineKeyboardMarkup:
    labels = enumerate(reply.body.buttons)
    return InlineKeyboardMarkup.from_column(
        [InlineKeyboardButton(label, callback_data=button_value(reply.id, at)) for at, label in labels]
    )


def query_in(update: Any) -> dict[str, Any] | None:
    query = update.get("callback_query") if isinstance(update, dict) else None
    return query if isinstance(query, dict) and "id" in query else None


async def answer_press(bot: Bot, query: dict[str, Any], outcomes: list[Outcome]) -> None:
    """Unanswered, a button keeps spinning. The press is stored by now, so nothing here may fail its update."""
    refusal = next((each for each in outcomes if isinstance(each, Refusal)), None)
    with suppress(TelegramError, *MALFORMED):
        why = refusal.detail[:ANSWER_CHARS] if refusal else ""
        await bot.answer_callback_query(str(query["id"]), why or None, show_alert=bool(why), read_timeout=PATIENCE)
    if outcomes and not refusal:
        with suppress(TelegramError):
            asked = query["message"]
            await bot.edit_message_reply_markup(
                asked["chat"]["id"],
                asked["message_id"],
                business_connection_id=asked.get("business_connection_id"),
                read_timeout=PATIENCE,
            )
