"""What the server's routes work with."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field

from fastapi import Request

from intake.pipeline import Pipeline
from intake.telegram.channel import TelegramChannel
from memory.database import Database
from midrun.settings import Settings


@dataclass(frozen=True)
class Site:
    settings: Settings
    pipeline: Pipeline
    token: str = field(repr=False)
    bots: Mapping[str, TelegramChannel] = field(default_factory=dict)
    stopping: asyncio.Event = field(default_factory=asyncio.Event)
    """Set, and every signal fired, when the server begins to stop: long polls and streams then end."""

    @property
    def db(self) -> Database:
        return self.pipeline.store.db


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site
