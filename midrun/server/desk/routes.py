"""Finding, reading and acting on conversations."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints

from midrun.agent.loop import drafting
from midrun.agent.session import edits, handoff, seen
from midrun.agent.tools.step import StepRules
from midrun.common.setting_types import listed
from midrun.config import secrets_of
from midrun.intake.web import TEXT_CHARS, Label, body_schema
from midrun.memory import finding, listing, notes, operators, outbox, sessions, views
from midrun.memory.database import Tx
from midrun.memory.listing import Queue, Selection
from midrun.memory.sessions import Session
from midrun.memory.values import Mode
from midrun.server.access import member_of
from midrun.server.desk import recording
from midrun.server.desk.parameters import (
    LARGEST_ID,
    WITHOUT_NUL,
    Acting,
    Based,
    Found,
    Number,
    find_by_name,
    find_by_number,
)
from midrun.server.desk.records import conversation_record, listed_record, session_record
from midrun.server.desk.reply_window import closed_window
from midrun.server.site import site_of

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


class Transcript(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True)

    text: str = Field(min_length=1, max_length=TEXT_CHARS, description="Plain text.")


class NewNote(Transcript):
    id: Label | None = Field(None, description="Unique in the session. A repeat is kept once, so retries are safe.")


@router.get("/v1/sessions")
async def list_sessions(
    request: Request,
    operator: Acting,
    q: Words = "",
    queue: Queue = "all",
    mode: Mode = "live",
    channel: Label | None = None,
    agent: Label | None = None,
    limit: Limit = 50,
    skip: Skip = 0,
) -> dict[str, Any]:
    """List conversations: those that wait for a person, longest first, and then the others, newest first.

    With `q`, search every queue for names, messages, transcripts, the text of images and documents, answers and notes.
    Each of the `sessions` comes with its newest `message` and `reply`, or the one that matched.
    """
    site = site_of(request)
    selection = Selection(operator, mode, channel, agent and site.agent_named(agent))
    if q.strip():
        matches = await site.db.read(finding.matching, selection, q, limit, skip)
        return {"sessions": [listed_record(each.listed, each.match) for each in matches]}
    found = await site.db.read(listing.listing, selection, queue, limit, skip)
    return {"sessions": [listed_record(each) for each in found]}


@_actions.get("/messages")
async def read_conversation(
    request: Request,
    session: Found,
    limit: Limit = 100,
    before: Annotated[int | None, Query(ge=1, lt=LARGEST_ID, description="The `earlier` of the page after.")] = None,
) -> dict[str, Any]:
    """Read a conversation's last `messages`, with the `replies`, `runs`, `notes` and `approvals` of that time.

    Its `state` is what an action takes as `seen`.
    """

    def read(tx: Tx) -> dict[str, Any]:
        conversation = views.conversation(tx, session.id, limit, before)
        return conversation_record(conversation) | {"state": str(seen.state(tx, conversation.session))}

    return await site_of(request).db.read(read)


@_actions.post("/take-over")
async def take_over(request: Request, session: Found, operator: Acting, basis: Based) -> dict[str, Any]:
    """Take a conversation over. The running agent is stopped, and no model is called until it is handed back."""
    await site_of(request).db.write(handoff.take_over, session.id, operator, basis)
    return await _state(request, session)


@_actions.post("/assign")
async def assign(
    request: Request,
    session: Found,
    operator: Acting,
    basis: Based,
    to: Annotated[Label, Query(description="An operator.")],
) -> dict[str, Any]:
    """Take a conversation over for a colleague. It then waits for them."""

    def write(tx: Tx) -> None:
        if not operators.is_member(tx, to):
            raise HTTPException(404, f"There is no operator named {to!r}.")
        handoff.take_over(tx, session.id, operator, basis, to)

    await site_of(request).db.write(write)
    return await _state(request, session)


@_actions.post("/replies", status_code=202, openapi_extra=body_schema(NewReply))
async def reply(request: Request, session: Found, operator: Acting, basis: Based) -> dict[str, Any]:
    """Reply as a person, with text, a file or both. This takes the conversation over."""
    site = site_of(request)
    async with site.posted(request, NewReply) as (fields, file):
        if not (file or fields.text.strip()):
            raise HTTPException(422, "Give text, a file, or both.")
        body = outbox.Body(
            fields.text.strip(), author=operator, files=(file,) if file else (), buttons=(*fields.buttons,)
        )
        await site.db.write(handoff.reply, session.id, body, fields.id, basis, await closed_window(site, session))
    return await _state(request, session)


@_actions.post("/hand-back")
async def hand_back(request: Request, session: Found, basis: Based) -> dict[str, Any]:
    """Give a conversation back to the agent, and end its wait for a person.

    The agent answers what came after a person's last reply, and tries again where its run had failed.
    """
    await site_of(request).db.write(handoff.hand_back, session.id, basis)
    return await _state(request, session)


@_actions.post("/dismiss")
async def dismiss(request: Request, session: Found, basis: Based) -> dict[str, Any]:
    """Say that no answer is needed. This ends the wait for a person, and clears the mark of an undelivered reply."""
    await site_of(request).db.write(handoff.dismiss, session.id, basis)
    return await _state(request, session)


@_actions.post("/notes", status_code=204, openapi_extra=body_schema(NewNote))
async def add_note(request: Request, session: Found, operator: Acting) -> None:
    """Add a private note, which neither the customer nor the agent sees."""
    async with site_of(request).posted(request, NewNote) as (note, file):
        if file:
            raise HTTPException(422, "A note cannot have a file.")
        await site_of(request).db.write(notes.add, session.id, operator, note.text, note.id)


@_actions.post("/draft")
async def draft_reply(request: Request, session: Found) -> dict[str, str]:
    """Have the agent write a reply's `text` for a person to edit. Nothing is sent, and only read-only tools run."""
    site = site_of(request)
    agent, rules = site.pipeline.runner.agents.get(session.agent), StepRules(0, secrets=set(secrets_of(site.settings)))
    try:
        return {"text": await drafting.draft(agent, site.pipeline.store, rules, session.id)}
    except drafting.NoDraft as error:
        raise HTTPException(409, f"The agent could not write a draft: {error}.") from None


@_actions.put("/messages/{id}/transcript", status_code=204, openapi_extra=body_schema(Transcript))
async def correct_transcript(request: Request, session: Found, id: Number, operator: Acting) -> None:
    """Put right what a voice note was heard to say. `id` is the message's `number`."""
    async with site_of(request).posted(request, Transcript) as (said, _):
        if not await site_of(request).db.write(edits.correct_transcript, session.id, id, said.text, operator):
            raise HTTPException(404, "The conversation has no such voice note, or it is still being transcribed.")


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
    """Erase a conversation for good, with its files and search entries. For admins."""
    if not member_of(request).may_erase:
        raise HTTPException(403, "Only an admin can erase a conversation.")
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


router.include_router(_actions, prefix="/v1/sessions/{session:path}", dependencies=[Depends(find_by_name)])
router.include_router(
    _actions, prefix="/conversations/{number}", dependencies=[Depends(find_by_number)], include_in_schema=False
)
