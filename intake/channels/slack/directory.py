"""The names behind Slack's ids. They are a courtesy: no message waits long for one, and none is lost for want of it."""

import asyncio
from contextlib import suppress
from typing import Any

from cachetools import TTLCache

from midrun.common.trouble import Outage
from midrun.intake.channel import Refused
from midrun.intake.channels.slack.api import Api

LOOKUP_SECONDS = 1
"""An event has to be acknowledged within three."""


class Directory:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._known: TTLCache[str, dict[str, Any]] = TTLCache(10_000, 3600)
        self._unknown: TTLCache[str, bool] = TTLCache(10_000, 60)

    async def learn(self, ids: set[str]) -> None:
        if new := [each for each in ids if each not in self._known and each not in self._unknown]:
            await asyncio.gather(*map(self._look_up, new))

    def about(self, slack_id: str) -> dict[str, Any]:
        return self._known.get(slack_id, {})

    def name(self, slack_id: str) -> str:
        about = self.about(slack_id)
        return str(about.get("profile", {}).get("display_name") or about.get("real_name") or about.get("name") or "")

    async def _look_up(self, slack_id: str) -> None:
        method, kind = ("users.info", "user") if slack_id[0] in "UW" else ("conversations.info", "channel")
        with suppress(Outage, Refused, TimeoutError):
            async with asyncio.timeout(LOOKUP_SECONDS):
                self._known[slack_id] = (await self._api.get(method, include_locale=True, **{kind: slack_id}))[
                    kind
                ] or {}
        self._unknown[slack_id] = True
