"""A session's files, as tools and models know them: by a reference such as `file:0123456789ab`."""

import asyncio
import mimetypes
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic_core import core_schema, to_jsonable_python

from midrun.memory.file_store import Files, chunks_of
from midrun.memory.values import Answer, Attachment, Message, Note, Step
from midrun.values import File

REFERENCE = re.compile(r"file:[0-9a-f]{12}")
LARGEST = 2_000_000_000


class StoredFile(File):
    def __init__(self, attachment: Attachment, path: Path) -> None:
        super().__init__(b"", attachment.name or attachment.kind)
        self.attachment = attachment
        self.path = path


def reference(name: str) -> str:
    """A stored file's name begins with the hash of its content."""
    return f"file:{name[:12]}"


async def opened(attachment: Attachment, files: Files) -> StoredFile:
    return StoredFile(attachment, await files.path(attachment.identity))


async def store_file(file: File, files: Files) -> Attachment:
    """`files` are a store's `new_files`. Raises OSError or TooLarge."""
    if file.path:
        size = file.path.stat().st_size  # First, so that a missing file is not taken for a failing disk.
        identity = await files.add(chunks_of(file.path), LARGEST)
    else:
        identity, size = await files.add_bytes(file.read()), len(file.read())
    media_type = await asyncio.to_thread(lambda: file.media_type)
    name = file.name or "file"
    if not Path(name).suffix and media_type != "application/octet-stream":
        name += mimetypes.guess_extension(media_type) or ""
    return Attachment(identity, name=name[:255], kind="image" if media_type.startswith("image/") else "file", size=size)


def files_in(value: object) -> list[File]:
    """However deep in a tool's result or arguments."""
    found: list[object] = []
    to_jsonable_python(value, bytes_mode="base64", fallback=found.append)
    return list({each: None for each in found if isinstance(each, File)})


def with_references(value: object, stored: dict[File, Attachment]) -> Any:
    def plain(each: object) -> str:
        return reference(stored[each].identity) if isinstance(each, File) else str(each)

    return to_jsonable_python(value, bytes_mode="base64", fallback=plain)


def by_reference(values: Iterable[Message | Step | Answer | Note]) -> dict[str, Attachment]:
    """The only files that a model can name."""
    return {reference(each.identity): each for value in values for each in attachments_of(value)}


def attachments_of(value: Message | Step | Answer | Note) -> Iterator[Attachment]:
    if isinstance(value, Message):
        yield from (Attachment(name, name=f"picture{Path(name).suffix}", kind="image") for name in value.content.images)
        if value.item.file and value.content.file:
            yield replace(value.item.file, identity=value.content.file, source=None, kind=value.content.kind)
    elif isinstance(value, Step):
        yield from (file for call in value.calls for file in call.files)
    elif isinstance(value, Answer):
        yield from value.files


def _resolved(given: str | File, info: core_schema.ValidationInfo) -> str | File:
    """Without the session's files as the context, a reference is only checked for its form."""
    if isinstance(given, File):
        return given
    if not (isinstance(given, str) and REFERENCE.fullmatch(given)) or (
        info.context is not None and given not in info.context
    ):
        raise ValueError("must be the file:ID of one of this conversation's files")
    file: str | File = given if info.context is None else info.context[given]
    return file


ARGUMENT_SCHEMA = core_schema.with_info_plain_validator_function(
    _resolved,
    json_schema_input_schema=core_schema.str_schema(pattern=f"^{REFERENCE.pattern}$"),
    serialization=core_schema.any_schema(),
)
