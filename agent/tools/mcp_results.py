"""An MCP tool's result as text for the model."""

import json
from contextlib import suppress
from typing import Any

from mcp.types import CallToolResult, ContentBlock, EmbeddedResource, ResourceLink, TextContent, TextResourceContents


def result_text(result: CallToolResult) -> str:
    texts = [_text_of(part) for part in result.content]
    structured = result.structured_content
    if structured is not None and not _is_repeated(structured, texts):
        texts.append(json.dumps(structured, ensure_ascii=False))
    return "\n".join(texts) or "Done."


def _text_of(part: ContentBlock) -> str:
    match part:
        case TextContent():
            return part.text
        case ResourceLink():
            return f"[Link: {' '.join(filter(None, [part.name, str(part.uri), part.description]))}]"
        case EmbeddedResource(resource=TextResourceContents() as resource):
            return f"[Resource {resource.uri}]\n{resource.text}"
        case EmbeddedResource():
            return f"[Resource {part.resource.uri}: its binary content is left out]"
    return f"[{part.type} content is left out]"


def _is_repeated(structured: Any, texts: list[str]) -> bool:
    """Servers usually give the same value both ways, and wrap one that is no object in `result`."""
    values: list[Any] = list(texts)
    with suppress(ValueError, RecursionError):
        values = [json.loads(text) for text in texts]
    forms = [form for each in (texts, values) for form in (each, *(each if len(each) == 1 else ()))]
    return any(structured in (form, {"result": form}) for form in forms)
