"""What an operator is told on a channel that takes free text only for a while after the customer's last message."""

import time

from midrun.intake.reply_window import closes_at
from midrun.memory.sessions import Session
from midrun.pages.render import channel_title
from midrun.server.site import Site

_WITH_TEMPLATE = "A reply goes out inside your template, on one line. A long one, or one with a file, will fail."
_WITHOUT = "A reply will fail until they write again."


async def closed_window(site: Site, session: Session) -> str:
    """Empty while a reply can be sent as it is."""
    for channel in site.pipeline.channels:
        window = channel.capabilities.reply_window
        is_its = (channel.name, channel.agent, "live") == (session.channel, session.agent, session.mode)
        if is_its and window and await site.db.read(closes_at, session.id, window) <= time.time():
            then = _WITH_TEMPLATE if channel.capabilities.sends_late else _WITHOUT
            return (
                f"{channel_title(channel.name)} takes free text only for {window / 3600:g} hours after the customer's "
                f"last message, and that time is over. {then}"
            )
    return ""
