"""What the server's routes work with."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from fastapi import Request

from midrun.common.setting_types import revealed
from midrun.intake import web
from midrun.intake.channel import Services
from midrun.intake.pipeline import Pipeline
from midrun.memory.database import Database
from midrun.memory.values import Attachment
from midrun.settings import Settings


@dataclass(frozen=True)
class Site:
    settings: Settings
    pipeline: Pipeline
    stopping: asyncio.Event
    """Set, and every signal fired, when the server begins to stop: long polls and streams then end."""

    @property
    def db(self) -> Database:
        return self.pipeline.store.db

    @property
    def services(self) -> Services:
        return Services(self.pipeline.accept, self.pipeline.store, self.settings.default_agent, self.stopping)

    @property
    def token(self) -> str:
        return revealed(self.settings.http.token) or ""

    def agent_named(self, name: str | None) -> str:
        return web.agent_named(name, self.settings.agents, self.settings.default_agent)

    @asynccontextmanager
    async def posted(self, request: Request, model: type[web.M]) -> AsyncIterator[tuple[web.M, Attachment | None]]:
        """A request's fields and file. The file is kept only if a session has come to use it inside this block."""
        async with self.pipeline.store.new_files() as files:
            yield await web.read_body(request, model, files, self.settings.http.max_upload_mb)


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site
