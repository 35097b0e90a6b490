"""Request bodies: JSON, or a form whose file streams to disk."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from fastapi import HTTPException, Request
from pydantic import BaseModel, ValidationError
from starlette.datastructures import UploadFile

from memory.files import CHUNK_BYTES, TooLarge
from memory.values import Attachment, Kind
from midrun.server.site import site_of

M = TypeVar("M", bound=BaseModel)

JSON_BYTES = 1_000_000


async def read_body(request: Request, model: type[M]) -> tuple[M, Attachment | None]:
    """The fields, and the file if one came, which is stored by then."""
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
            return fields, await _store(request, file) if is_chosen else None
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


async def _store(request: Request, file: UploadFile) -> Attachment:
    async def chunks() -> AsyncIterator[bytes]:
        while chunk := await file.read(CHUNK_BYTES):
            yield chunk

    site = site_of(request)
    try:
        name = await site.pipeline.store.files.add(chunks(), site.settings.http.max_upload_mb * 1_000_000)
    except TooLarge as error:
        raise HTTPException(413, f"file: {error}") from None
    kinds: dict[str, Kind] = {"audio": "voice", "video": "voice", "image": "image"}
    kind = kinds.get((file.content_type or "").partition("/")[0], "file")
    return Attachment(name, name=(file.filename or "")[:255], kind=kind, size=file.size)


def _explained(error: Any) -> str:
    if error["type"] == "extra_forbidden":
        return "send a file as multipart/form-data" if error["loc"] == ("file",) else "there is no such field"
    return str(error["msg"])
