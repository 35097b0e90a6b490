"""What HTTP routes share, a channel's or the console's: secrets, request bodies, and replies as records."""

import hmac
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Annotated, Any, TypeVar

from fastapi import HTTPException, Request
from pydantic import BaseModel, Field, ValidationError
from starlette.datastructures import FormData, UploadFile

from midrun.agent.session.router import ALBUM_SIZE, Receipt
from midrun.intake.channel import Outcome
from midrun.intake.payloads import kind_of
from midrun.memory.file_store import CHUNK_BYTES, Files, TooLarge
from midrun.memory.outbox import Reply
from midrun.memory.values import Attachment, Item

M = TypeVar("M", bound=BaseModel)

JSON_BYTES = 1_000_000
TEXT_CHARS = 100_000
MOST_FILES = ALBUM_SIZE
CHALLENGE = {"WWW-Authenticate": "Bearer"}

Label = Annotated[str, Field(min_length=1, max_length=256, pattern=r"^[^\x00]*$")]


def same_secret(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())


def bearer_token(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def require_token(request: Request, expected: str) -> None:
    if not (expected and same_secret(bearer_token(request), expected)):
        raise HTTPException(401, "Send the API token as `Authorization: Bearer TOKEN`.", CHALLENGE)


def agent_named(name: str | None, agents: Collection[str], default: str) -> str:
    if name in (None, "default"):
        return default
    if name not in agents:
        raise HTTPException(404, f"There is no agent named {name!r}.")
    return name


def receipt_of(outcome: Outcome) -> Receipt:
    """A refusal becomes the response."""
    if isinstance(outcome, Receipt):
        return outcome
    assert outcome
    if outcome.reason == "too_many":
        raise HTTPException(429, outcome.detail, {"Retry-After": "5"})
    raise HTTPException({"not_accepted": 422, "internal": 500}.get(outcome.reason, 403), outcome.detail or None)


def reply_record(reply: Reply) -> dict[str, Any]:
    body = reply.body
    record: dict[str, Any] = {"id": reply.number, "text": body.text}
    if body.kind != "answer":
        record["kind"] = body.kind
    if body.author:
        record["from"] = body.author
    if files := [{"name": file.name, "url": f"/v1/files/{file.identity}"} for file in body.files]:
        record |= {"file": files[0], "files": files}
    if body.buttons:
        record["buttons"] = list(body.buttons)
    return record


async def read_body(request: Request, model: type[M], files: Files, max_mb: int) -> tuple[M, Attachment | None]:
    """For a route that takes one file at most."""
    fields, attached = await read_with_files(request, model, files, max_mb, most_files=1)
    return fields, next(iter(attached), None)


async def read_with_files(
    request: Request, model: type[M], files: Files, max_mb: int, most_files: int = MOST_FILES
) -> tuple[M, list[Attachment]]:
    """The fields, and the files that came, which are stored by then. `files` are a store's `new_files`."""
    try:
        if "form" not in request.headers.get("content-type", ""):
            return model.model_validate_json(await read_json(request)), []
        async with _form(request, most_files) as form:
            # Browsers and `curl -F` send empty fields for what was not filled in.
            fields = model.model_validate({name: each for name, each in form.items() if name != "file" and each != ""})
            given = form.getlist("file")
            if any(isinstance(each, str) and each for each in given):
                raise HTTPException(422, "file: must be an uploaded file, not text")
            chosen = [each for each in given if isinstance(each, UploadFile) and (each.filename or each.size)]
            return fields, [await _store(each, files, max_mb) for each in chosen]
    except ValidationError as error:
        raise HTTPException(422, problems_in(error)) from None


def problems_in(error: ValidationError) -> str:
    return "; ".join(f"{'.'.join(map(str, each['loc'])) or 'body'}: {_explained(each)}" for each in error.errors())


def with_files(item: Item, files: Sequence[Attachment]) -> list[Item]:
    """An item has one file, so several make an album, whose first item has the words."""
    first = replace(item, file=next(iter(files), None), album=item.id if len(files) > 1 else None)
    bare = replace(first, text="", reply_to=None, edits=None, press=None)
    return [first, *(replace(bare, id=f"{item.id}#file{at}", file=file) for at, file in enumerate(files) if at)]


async def read_json(request: Request, most_bytes: int = JSON_BYTES) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > most_bytes:
            raise HTTPException(413, f"A JSON body may have at most {most_bytes:,} bytes. Send a file as multipart.")
    return bytes(body).removeprefix(b"\xef\xbb\xbf")


def body_schema(model: type[BaseModel]) -> dict[str, Any]:
    """For the OpenAPI description of a route that calls `read_body`."""
    plain = model.model_json_schema()
    file = {"type": "string", "format": "binary", "description": "A voice note, video, image or document."}
    form = plain | {"properties": plain["properties"] | {"file": file}}
    content = {"application/json": {"schema": plain}, "multipart/form-data": {"schema": form}}
    return {"requestBody": {"required": True, "content": content}}


@asynccontextmanager
async def _form(request: Request, most_files: int) -> AsyncIterator[FormData]:
    try:
        form = await request.form(max_files=most_files, max_fields=20)
    except OSError as error:
        raise HTTPException(503, f"The upload cannot be stored: {error.strerror}") from None
    try:
        yield form
    finally:
        await form.close()


async def _store(file: UploadFile, files: Files, max_mb: int) -> Attachment:
    async def chunks() -> AsyncIterator[bytes]:
        while chunk := await file.read(CHUNK_BYTES):
            yield chunk

    try:
        name = await files.add(chunks(), max_mb * 1_000_000)
    except TooLarge as error:
        raise HTTPException(413, f"file: {error}") from None
    return Attachment(name, name=(file.filename or "")[:255], kind=kind_of(file.content_type or ""), size=file.size)


def _explained(error: Any) -> str:
    if error["type"] == "extra_forbidden":
        return "send a file as multipart/form-data" if error["loc"] == ("file",) else "there is no such field"
    return str(error["msg"]).removeprefix("Value error, ")
