"""What HTTP routes share, a channel's or the console's: secrets, request bodies, and replies as records."""

import hmac
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from typing import Annotated, Any, TypeVar

from fastapi import HTTPException, Request
from pydantic import BaseModel, Field, ValidationError
from starlette.datastructures import UploadFile

from midrun.agent.session.router import Receipt
from midrun.intake.channel import Outcome
from midrun.memory.file_store import CHUNK_BYTES, Files, TooLarge
from midrun.memory.outbox import Reply
from midrun.memory.values import Attachment, Kind

M = TypeVar("M", bound=BaseModel)

JSON_BYTES = 1_000_000
TEXT_CHARS = 100_000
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
    """The fields, and the file if one came, which is stored by then. `files` are a store's `new_files`."""
    try:
        if "form" not in request.headers.get("content-type", ""):
            return model.model_validate_json(await read_json(request)), None
        async with _form(request) as form:
            file = form.pop("file", None)
            # Browsers and `curl -F` send empty fields for what was not filled in.
            fields = model.model_validate({name: value for name, value in form.items() if value != ""})
            if isinstance(file, str) and file:
                raise HTTPException(422, "file: must be an uploaded file, not text")
            is_chosen = isinstance(file, UploadFile) and (file.filename or file.size)
            return fields, await _store(file, files, max_mb) if is_chosen else None
    except ValidationError as error:
        problems = [f"{'.'.join(map(str, each['loc'])) or 'body'}: {_explained(each)}" for each in error.errors()]
        raise HTTPException(422, "; ".join(problems)) from None


async def read_json(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > JSON_BYTES:
            raise HTTPException(413, f"A JSON body may have at most {JSON_BYTES:,} bytes. Send a file as multipart.")
    return bytes(body).removeprefix(b"\xef\xbb\xbf")


def body_schema(model: type[BaseModel]) -> dict[str, Any]:
    """For the OpenAPI description of a route that calls `read_body`."""
    plain = model.model_json_schema()
    file = {"type": "string", "format": "binary", "description": "A voice note, video, image or document."}
    form = plain | {"properties": plain["properties"] | {"file": file}}
    content = {"application/json": {"schema": plain}, "multipart/form-data": {"schema": form}}
    return {"requestBody": {"required": True, "content": content}}


@asynccontextmanager
async def _form(request: Request) -> AsyncIterator[dict[str, Any]]:
    try:
        form = await request.form(max_files=1, max_fields=20)
    except OSError as error:
        raise HTTPException(503, f"The upload cannot be stored: {error.strerror}") from None
    try:
        yield dict(form)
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
    kinds: dict[str, Kind] = {"audio": "voice", "video": "voice", "image": "image"}
    kind = kinds.get((file.content_type or "").partition("/")[0], "file")
    return Attachment(name, name=(file.filename or "")[:255], kind=kind, size=file.size)


def _explained(error: Any) -> str:
    if error["type"] == "extra_forbidden":
        return "send a file as multipart/form-data" if error["loc"] == ("file",) else "there is no such field"
    return str(error["msg"])
