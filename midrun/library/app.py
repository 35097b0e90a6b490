"""`midrun.App`: all of midrun on the caller's event loop."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from contextvars import Context
from pathlib import Path
from typing import Any, Self, TypeVar

from fastapi import HTTPException
from pydantic import BaseModel, ValidationError
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from midrun.agent.handlers.function_agent import Handler
from midrun.agent.session.router import Receipt
from midrun.agent.tools.files import opened, store_file
from midrun.config import load_settings
from midrun.errors import UserError
from midrun.intake import web
from midrun.intake.posts import NewMessage, Notification, Posts
from midrun.memory.file_store import Files
from midrun.memory.values import Attachment, Mode
from midrun.server.background import until_set
from midrun.server.running import keep_running, open_site, owning_data
from midrun.server.site import Site
from midrun.server.worker import QUEUES
from midrun.values import File, Reply

M = TypeVar("M", bound=BaseModel)
FileSource = File | bytes | str | os.PathLike[str]

API_CHANNEL = "http"
"""A program's sessions are the same, whether it calls the App or the routes."""

log = logging.getLogger("midrun.serve")


class App:
    def __init__(
        self, agent: Handler | None = None, *, config: str | os.PathLike[str] | None = None, **settings: Any
    ) -> None:
        """`agent` answers for the default agent. Keywords go over the settings file and the `MIDRUN_*` variables.

        Raises UserError.
        """
        self._settings = load_settings(Path(config) if config else None, settings)
        if agent is not None:
            if not callable(agent):
                raise UserError(
                    "agent must be an async function that takes a midrun.Run, or an adapter around an agent, "
                    "such as midrun.frameworks.pydantic_ai.from_pydantic_ai(agent)"
                )
            self._settings.agents[self._settings.default_agent].handler = agent
        self._stack = AsyncExitStack()
        self._running: tuple[Site, Posts] | None = None
        self._routes: ASGIApp | None = None

    async def __aenter__(self) -> Self:
        if self._running:
            raise UserError("the App is running already")
        async with AsyncExitStack() as stack:
            stack.enter_context(owning_data(self._settings))
            site = await stack.enter_async_context(open_site(self._settings, asyncio.Event(), live_tools=False))
            work = asyncio.create_task(
                until_set(site.stopping, keep_running(site, QUEUES, log.info)), name="midrun", context=Context()
            )
            stack.push_async_callback(_stop, site, work)
            own = {each.agent: each for each in site.pipeline.channels if each.name == API_CHANNEL}
            self._running, self._stack = (site, Posts(own, site.services)), stack.pop_all()
        return self

    async def __aexit__(self, *error: object) -> None:
        """Work in progress is taken up again at the next start. A call with side effects is finished first."""
        self._running = self._routes = None
        await self._stack.aclose()

    async def send(
        self,
        session: str,
        text: str | None = None,
        *,
        file: FileSource | Sequence[FileSource] | None = None,
        **fields: Any,
    ) -> Receipt:
        """Accept a customer's message, and return once it is stored.

        The fields are those of `POST /v1/messages`, with `sender` for `from`. Raises UserError.
        """
        site, posts = self._parts()
        if "sender" in fields:
            fields["from"] = fields.pop("sender")
        message = _checked(NewMessage, {"session": session, "text": text, **fields})
        sources = file if isinstance(file, list | tuple) else [] if file is None else [file]
        if len(sources) > web.MOST_FILES:
            raise UserError(f"file: a message can have at most {web.MOST_FILES} files")
        async with site.pipeline.store.new_files() as files:
            stored = [await self._stored(each, files) for each in sources]
            with _as_user_error():
                return await posts.send(message, stored)

    async def notify(
        self, session: str, text: str | None = None, *, file: FileSource | None = None, **fields: Any
    ) -> None:
        """Send a message of your own, on whichever channel the session is. The agent sees it, and goes on answering."""
        site, posts = self._parts()
        notification = _checked(Notification, {"text": text, **fields})
        session = _checked(NewMessage, {"session": session}).session
        async with site.pipeline.store.new_files() as files:
            stored = None if file is None else await self._stored(file, files)
            with _as_user_error():
                await posts.notify(session, notification, stored)

    async def replies(
        self, session: str, after: int = 0, *, agent: str | None = None, mode: Mode = "live"
    ) -> AsyncIterator[Reply]:
        """The session's replies with an id above `after`, and then each new one, until the App stops."""
        site, posts = self._parts()
        session = _checked(NewMessage, {"session": session, "mode": mode}).session
        if not (isinstance(after, int) and 0 <= after < 2**62):
            raise UserError("after must be the id of a reply, or 0")
        while not site.stopping.is_set():
            with _as_user_error():
                replies = await posts.replies(session, after, None, agent, mode)
            for reply in replies:
                body, after = reply.body, reply.number
                files = [await opened(each, site.pipeline.store.files) for each in body.files]
                yield Reply(
                    body.text, files, list(body.buttons), reply.number, "notice" if body.kind == "alert" else body.kind
                )

    @property
    def asgi(self) -> ASGIApp:
        """The HTTP API, the webhooks and the console. It can be mounted before the App has started."""
        return self._serve

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._running is None:
            detail = "midrun is not running. Enter `async with app:` in your application's lifespan."
            await JSONResponse({"detail": detail}, 503)(scope, receive, send)
            return
        from midrun.server.app import create_app  # The console is slow to import, and many programs need none.

        self._routes = self._routes or create_app(self._running[0])
        await self._routes(scope, receive, send)

    def _parts(self) -> tuple[Site, Posts]:
        if self._running is None:
            raise UserError("the App is not running: use it inside `async with`")
        return self._running

    async def _stored(self, source: Any, files: Files) -> Attachment:
        file, most_mb = source if isinstance(source, File) else File(source), self._settings.http.max_upload_mb
        if file.path and not os.access(file.path, os.R_OK):
            raise UserError(f"file: {file.path} cannot be read")
        if (file.path.stat().st_size if file.path else len(file.read())) > most_mb * 1_000_000:
            raise UserError(f"file: it is larger than {most_mb} MB, which is http.max_upload_mb")
        return await store_file(file, files)


async def _stop(site: Site, work: asyncio.Task[None]) -> None:
    site.stopping.set()
    site.db.signals.fire_all()
    await work


def _checked(model: type[M], fields: dict[str, Any]) -> M:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise UserError(web.problems_in(error)) from None


@contextmanager
def _as_user_error() -> Iterator[None]:
    try:
        yield
    except HTTPException as refusal:
        raise UserError(refusal.detail) from None
