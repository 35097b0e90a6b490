"""The routes: messages in, replies out."""

from collections.abc import Mapping
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from midrun.common.setting_types import revealed
from midrun.intake import web
from midrun.intake.channel import Services
from midrun.intake.channels.http.channel import HttpChannel
from midrun.intake.posts import NewMessage, Notification, Posts
from midrun.intake.web import Label
from midrun.memory.values import Mode

LONGEST_WAIT = 300

After = Annotated[int, Query(ge=0, lt=2**62, description="The id of the last reply that you have.")]
Wait = Annotated[float, Query(ge=0, description=f"Seconds to wait if there is none yet, up to {LONGEST_WAIT}.")]


class Accepted(BaseModel):
    delivered: bool = Field(description="A run was active and had room for the message.")
    queued: int = Field(description="How many of the session's messages are unread.")


class Api:
    def __init__(self, channels: Mapping[str, HttpChannel], services: Services) -> None:
        self._posts = Posts(channels, services)
        self._store = services.store
        self._settings = channels[services.default_agent].settings

    def router(self) -> APIRouter:
        router = APIRouter(prefix="/v1", tags=["Messages"], dependencies=[Depends(self._require_token)])
        body = web.body_schema(NewMessage)
        router.post("/messages", status_code=202, response_model=Accepted, openapi_extra=body)(self.send_message)
        router.get("/sessions/{session:path}/replies")(self.get_replies)
        body = web.body_schema(Notification)
        router.post("/sessions/{session:path}/notify", status_code=202, openapi_extra=body)(self.notify)
        return router

    async def send_message(self, request: Request) -> JSONResponse:
        """Accept a message, with up to ten files. Once this has answered 202, it is stored and will be answered."""
        async with self._store.new_files() as files:
            posted = await web.read_with_files(request, NewMessage, files, self._settings.max_upload_mb)
            receipt = await self._posts.send(*posted)
        return JSONResponse({"delivered": receipt.delivered, "queued": receipt.queued}, 202)

    async def notify(self, session: Label, request: Request) -> dict[str, bool]:
        """Send a message of your own, on whichever channel the session is. The agent sees it, and goes on answering."""
        async with self._store.new_files() as files:
            posted = await web.read_body(request, Notification, files, self._settings.max_upload_mb)
            await self._posts.notify(session, *posted)
        return {"accepted": True}

    async def get_replies(
        self, session: str, after: After = 0, wait: Wait = 0, agent: str | None = None, mode: Mode = "live"
    ) -> dict[str, list[dict[str, Any]]]:
        """Get a session's replies, oldest first. Each has an `id`, rising from 1, and a `text`."""
        replies = await self._posts.replies(session, after, min(wait, LONGEST_WAIT), agent, mode)
        return {"replies": [web.reply_record(reply) for reply in replies]}

    async def _require_token(self, request: Request) -> None:
        web.require_token(request, revealed(self._settings.token) or "")
