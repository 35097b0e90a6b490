"""Finding, reading and acting on conversations.

The API knows a conversation by its session's name. The console reaches the same routes by its
number, since a browser cannot put every name into a URL.
"""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Path, Query, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints

from midrun.agent.session import handoff
from midrun.common.setting_types import listed
from midrun.intake.web import TEXT_CHARS, Label, body_schema
from midrun.memory import outbox, sessions, views
from midrun.memory.database import Tx
from midrun.memory.operators import ADMIN
from midrun.memory.sessions import Session, UnknownSession
from midrun.memory.values import Mode
from midrun.server.access import Operator
from midrun.server.desk import recording
from midrun.server.desk.records import conversation_record, listed_record, session_record
from midrun.server.site import site_of

LARGEST_ID = 2**62
WITHOUT_NUL = r"^[^\x00]*$"

Number = Annotated[int, Path(ge=1, lt=LARGEST_ID)]
Words = Annotated[str, Query(max_length=500, pattern=WITHOUT_NUL, description="Words to search for.")]
Skip = Annotated[int, Query(ge=0, le=10_000_000, description="How many to pass over.")]
ButtonLabel = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=256)]
Limit = Annotated[int, Query(ge=1, le=500)]

router = APIRouter(tags=["Desk"])
_actions = APIRouter()


class NewReply(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    text: str = Field("", max_length=TEXT_CHARS, description="Plain text.")
    buttons: Annotated[list[ButtonLabel], BeforeValidator(listed)] = Field(
        [], max_length=100, description="Quick replies, by their labels. In a form, as JSON."
    )
    id: Label | None = Field(None, description="Unique in the session. A repeat is sent once, so retries are safe.")


async def _find_by_name(
    request: Request,
    session: Annotated[str, Path(pattern=WITHOUT_NUL, description="Your name for it, or a messenger chat's id.")],
    agent: Annotated[str | None, Query(description="Needed only where there are several.")] = None,
    mode: Mode = "live",
    channel: Annotated[str | None, Query(description="Needed only where two channels have the name.")] = None,
) -> None:
    site = site_of(request)
    found = await site.db.read(views.named, session, site.agent_named(agent), mode, channel)
    if len(found) > 1:
        choices = ", ".join(f"{each.key} (channel={each.channel})" for each in found[:10])
        raise HTTPException(409, f"The name fits several conversations: {choices}.")
    if not found:
        raise UnknownSession(session)
    request.state.session = found[0]


async def _find_by_number(request: Request, number: Number) -> None:
    session = await site_of(request).db.read(sessions.table.get, number)
    if session is None or not session.title:
        raise UnknownSession(number)
    request.state.session = session


async def _found(request: Request) -> Session:
    session: Session = request.state.session
    return session


async def _acting(
    caller: Operator,
    operator: Annotated[Label | None, Query(description="With the API token: the person that you act for.")] = None,
) -> str:
    if operator and caller not in (ADMIN, operator):
        raise HTTPException(403, "Only the API token can act in another's name.")
    return operator or caller


Found = Annotated[Session, Depends(_found)]
Acting = Annotated[str, Depends(_acting)]


@router.get("/v1/sessions")
async def list_sessions(
    request: Request, q: Words = "", mode: Mode = "live", limit: Limit = 50, skip: Skip = 0
) -> dict[str, Any]:
    """List conversations: those that wait for a person, longest first, and then the others, newest first.

    With `q`, search typed text, transcripts, and the text of images and documents.
    Each of the `sessions` comes with its newest `message`, or the one that matched.
    """
    db = site_of(request).db
    if q.strip():
        found = (await db.read(views.matching, q, skip + limit, mode))[skip:]
    else:
        found = await db.read(views.listing, mode, limit, skip)
    return {"sessions": [listed_record(each) for each in found]}


@_actions.get("/messages")
async def read_conversation(
    request: Request,
    session: Found,
    limit: Limit = 100,
    before: Annotated[int | None, Query(ge=1, lt=LARGEST_ID, description="The `earlier` of the page after.")] = None,
) -> dict[str, Any]:
    """Read a conversation's last `messages`, with the `replies` and `runs` of that time."""
    return conversation_record(await site_of(request).db.read(views.conversation, session.id, limit, before))


@_actions.post("/take-over")
async def take_over(request: Request, session: Found, operator: Acting) -> dict[str, Any]:
    """Take a conversation over. The running agent is stopped, and no model is called until it is handed back."""
    await site_of(request).db.write(handoff.take_over, session.id, operator)
    return await _state(request, session)


@_actions.post("/replies", status_code=202, openapi_extra=body_schema(NewReply))
async def reply(request: Request, session: Found, operator: Acting) -> dict[str, Any]:
    """Reply as a person, with text, a file or both. This takes the conversation over."""
    async with site_of(request).posted(request, NewReply) as (fields, file):
        if not (file or fields.text.strip()):
            raise HTTPException(422, "Give text, a file, or both.")
        body = outbox.Body(
            fields.text.strip(), author=operator, files=(file,) if file else (), buttons=(*fields.buttons,)
        )
        await site_of(request).db.write(handoff.reply, session.id, body, fields.id)
    return await _state(request, session)


@_actions.post("/hand-back")
async def hand_back(request: Request, session: Found) -> dict[str, Any]:
    """Give a conversation back to the agent, which answers what came after a person's last reply.

    Where nobody had taken it over, this only ends its wait for a person.
    """
    await site_of(request).db.write(handoff.hand_back, session.id)
    return await _state(request, session)


@_actions.post("/replies/{id}/retry", status_code=202)
async def retry_reply(
    request: Request,
    session: Found,
    id: Number,
    address: Annotated[str | None, Query(description="The reply's, where a session spans several chats.")] = None,
) -> dict[str, Any]:
    """Send a reply again whose `state` is `failed` or `uncertain`."""
    await site_of(request).db.write(_retry, session, address or session.address or session.key, id)
    return await _state(request, session)


@_actions.get("/recording", response_class=StreamingResponse)
async def download_recording(request: Request, session: Found) -> StreamingResponse:
    """Download a conversation, with its media, as a zip for `midrun replay`."""
    store = site_of(request).pipeline.store
    chunks = await recording.packed(store, await store.db.read(views.conversation, session.id))
    saved_as = {"Content-Disposition": f'attachment; filename="conversation-{session.id}.zip"'}
    return StreamingResponse(chunks, headers=saved_as, media_type="application/zip")


@_actions.delete("", status_code=204)
async def erase(request: Request, session: Found) -> None:
    """Erase a conversation for good, with its files and search entries."""
    await site_of(request).pipeline.store.erase([session.id])


def _retry(tx: Tx, session: Session, address: str, number: int) -> None:
    found = outbox.by_number(tx, session, address, number)
    if found is None or found.session_id != session.id:
        raise HTTPException(404, "The conversation has no such reply.")
    if not outbox.retry(tx, found):
        raise HTTPException(409, f"The reply is {found.state}; only a failed or uncertain one can be retried.")


async def _state(request: Request, session: Session) -> dict[str, Any]:
    changed = await site_of(request).db.read(sessions.table.get, session.id)
    return session_record(changed or session)


router.include_router(_actions, prefix="/v1/sessions/{session:path}", dependencies=[Depends(_find_by_name)])
router.include_router(
    _actions, prefix="/conversations/{number}", dependencies=[Depends(_find_by_number)], include_in_schema=False
)
