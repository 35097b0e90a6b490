"""One agent's chat. Visitors' browsers collect its replies, so it sends nothing itself."""

from math import inf
from urllib.parse import urlsplit

from midrun.common.finding import Finding
from midrun.intake.channel import Capabilities, Channel
from midrun.intake.channels.website.limits import Allowance
from midrun.intake.channels.website.settings import WebsiteSettings

REQUESTS_PER_MESSAGE = 20
"""Polls, pictures and signs of typing."""


class WebsiteChannel(Channel):
    capabilities = Capabilities(sends_notices=True, unread_per_sender=100, buttons=inf)

    def __init__(self, name: str, agent: str, settings: WebsiteSettings) -> None:
        super().__init__(name, agent)
        self.settings = settings
        self.messages = Allowance(settings.messages_per_minute)
        self.requests = Allowance(max(settings.messages_per_minute * REQUESTS_PER_MESSAGE, 600))

    async def connect(self) -> list[str]:
        query = "" if self.agent == "default" else f"?agent={self.agent}"
        return [f"Website: /chat{query} is the chat as a page, and /widget.js{query} puts it on {self._sites}."]

    async def check(self) -> list[Finding]:
        who = "visitors and signed-in customers" if self.settings.secret else "visitors"
        found = [Finding("ok", "Website", f"agent {self.agent} answers {who} on {self._sites}")]
        if "*" in self.settings.origins:
            fix = "Name your own sites in website.origins."
            found.append(Finding("note", "Website", "any site may show the chat, at your cost", fix))
        for origin in filter(_is_insecure, self.settings.origins):
            fix = "Serve the site over HTTPS."
            found.append(Finding("note", "Website", f"browsers offer no microphone on {origin}", fix))
        return found

    @property
    def _sites(self) -> str:
        return "any site" if "*" in self.settings.origins else ", ".join(self.settings.origins)


def _is_insecure(origin: str) -> bool:
    parts = urlsplit(origin)
    return parts.scheme == "http" and parts.hostname not in ("localhost", "127.0.0.1", "::1")
