"""An MCP tool's result as text for the model, and files."""

import json
from base64 import b64decode
from contextlib import suppress
from typing import Any

from mcp.types import (
    AudioContent,
    BlobResourceContents,
    CallToolResult,
    ContentBlock,
    EmbeddedResource,
    ImageContent,
    ResourceLink,
    TextContent,
    TextResourceContents,
)

from midrun.values import File


def result_text(result: CallToolResult) -> str:
    texts = [_text_of(part) for part in result.content]
    structured = result.structured_content
    if structured is not None and not _is_repeated(structured, texts):
        texts.append(json.dumps(structured, ensure_ascii=False))
    return "\n".join(texts) or "Done."


def result_files(result: CallToolResult) -> list[File]:
    files = []
    for part in result.content:
        if isinstance(part, ImageContent | AudioContent):
            files.append(File(b64decode(part.data), part.type))
        elif isinstance(part, EmbeddedResource) and isinstance(part.resource, BlobResourceContents):
            files.append(File(b64decode(part.resource.blob), str(part.resource.uri).rpartition("/")[2]))
    return files


def _text_of(part: ContentBlock) -> str:
    match part:
        case TextContent():
            return part.text
        case ResourceLink():
            return f"[Link: {' '.join(filter(None, [part.name, str(part.uri), part.description]))}]"
        case EmbeddedResource(resource=TextResourceContents() as resource):
            return f"[Resource {resource.uri}]\n{resource.text}"
        case EmbeddedResource():
            return f"[Resource {part.resource.uri}]"
    return f"[{part.type} content]"


def _is_repeated(structured: Any, texts: list[str]) -> bool:
    """Servers usually give the same value both ways, and wrap one that is no object in `result`."""
    values: list[Any] = list(texts)
    with suppress(ValueError, RecursionError):
        values = [json.loads(text) for text in texts]
    forms = [form for each in (texts, values) for form in (each, *(each if len(each) == 1 else ()))]
    return any(structured in (form, {"result": form}) for form in forms)
