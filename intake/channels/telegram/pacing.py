"""Telegram's rate limits."""

from midrun.intake.pacing import Rate

OVERALL = (30, 1.05)
PRIVATE_CHAT = (3, 3.0)
"""One a second on average. Telegram allows short bursts, so a quick exchange is not slowed."""
GROUP = (20, 60.5)


def rates_of(chat_id: int) -> list[Rate]:
    return [GROUP, PRIVATE_CHAT] if chat_id < 0 else [PRIVATE_CHAT]
