"""A reply as WhatsApp messages: text in its markup, files, buttons or a list, or else the template."""

import mimetypes
from dataclasses import dataclass
from typing import Any

import filetype

from midrun.intake.channel import Outgoing, OutgoingFile, Refused
from midrun.intake.channels.whatsapp.graph import Graph
from midrun.intake.channels.whatsapp.settings import WhatsAppSettings
from midrun.intake.formatted_text import Formatted, utf16_length
from midrun.intake.markdown import from_markdown
from midrun.intake.marked_text import Dialect
from midrun.intake.payloads import button_value
from midrun.memory.outbox import Body, Reply

TEXT_UNITS, QUESTION_UNITS = 4096, 1024
BUTTONS, BUTTON_UNITS = 3, 20
ROWS, ROW_UNITS, ROW_DESCRIPTION_UNITS = 10, 24, 72
TEMPLATE_UNITS = 900
"""A template's body holds 1,024, its own words included."""
PLAYABLE_BYTES = 16e6
UPLOAD_SECONDS = 120

_DIALECT = Dialect()
_PLAYABLE = {"audio/ogg", "audio/mpeg", "audio/mp4", "audio/aac", "audio/amr", "video/mp4", "video/3gpp"}

Message = dict[str, Any]


def messages_of(outgoing: Outgoing, settings: WhatsAppSettings) -> list[Message | OutgoingFile]:
    """Raises Refused."""
    body = outgoing.reply.body
    if outgoing.is_late:
        return [_template(body, settings)]
    last_units = QUESTION_UNITS if body.buttons else None
    texts = _DIALECT.messages(body.text, TEXT_UNITS, markdown=body.is_markdown, last_units=last_units)
    if not body.buttons:
        return [*map(_text, texts), *outgoing.files]
    *texts, question = texts or [settings.list_button]
    return [*map(_text, texts), *outgoing.files, _question(question, outgoing.reply, settings.list_button)]


@dataclass(frozen=True)
class _Medium:
    kind: str
    mime: str
    fields: dict[str, Any]


async def uploaded(graph: Graph, file: OutgoingFile) -> Message:
    """Raises Outage or Refused."""
    medium = _medium_of(file)
    with file.path.open("rb") as content:
        answer = await graph.ask(
            "POST",
            f"{graph.number}/media",
            data={"messaging_product": "whatsapp", "type": medium.mime},
            files={"file": (file.name, content, medium.mime)},
            timeout=UPLOAD_SECONDS,
        )
    return {"type": medium.kind, medium.kind: {"id": answer["id"], **medium.fields}}


def _medium_of(file: OutgoingFile) -> _Medium:
    with file.path.open("rb") as content:
        head = content.read(8192)
    sniffed = filetype.guess_mime(head)
    if file.is_picture:
        return _Medium("image", sniffed, {})
    is_opus = head[28:36] == b"OpusHead"  # The only sound that it takes in an Ogg file.
    if sniffed in _PLAYABLE and (is_opus or sniffed != "audio/ogg") and file.path.stat().st_size <= PLAYABLE_BYTES:
        is_mono = is_opus and head[37:38] == b"\x01"
        return _Medium(sniffed.partition("/")[0], sniffed, {"voice": True} if is_mono else {})
    mime = mimetypes.guess_type(file.name)[0] or sniffed or "text/plain"
    # Of all kinds of text it knows only one. The name tells the phone the rest.
    is_text = mime.startswith("text/") or mime in ("application/json", "application/xml")
    return _Medium("document", "text/plain" if is_text else mime, {"filename": file.name})


def _text(text: str) -> Message:
    # Fetching a preview would send whatever a URL holds to its host.
    return {"type": "text", "text": {"body": text, "preview_url": False}}


def _question(text: str, reply: Reply, list_button: str) -> Message:
    labels = reply.body.buttons
    choices = [(button_value(reply.id, at), label) for at, label in enumerate(labels)]
    action: dict[str, Any]
    if len(set(labels)) == len(labels) <= BUTTONS and max(map(utf16_length, labels)) <= BUTTON_UNITS:
        kind = "button"
        action = {"buttons": [{"type": "reply", "reply": {"id": value, "title": label}} for value, label in choices]}
    else:
        kind = "list"
        action = {"button": list_button, "sections": [{"rows": [_row(*choice) for choice in choices]}]}
    return {"type": "interactive", "interactive": {"type": kind, "body": {"text": text}, "action": action}}


def _row(value: str, label: str) -> dict[str, str]:
    if utf16_length(label) <= ROW_UNITS:
        return {"id": value, "title": label}
    return {"id": value, "title": Formatted(label).split(ROW_UNITS - 1, 0)[0].text + "…", "description": label}


def _template(body: Body, settings: WhatsAppSettings) -> Message:
    """It carries the reply as its one variable, which holds no line breaks."""
    written = body.with_buttons_as_list().text
    text = " ".join((from_markdown(written).spelled_out() if body.is_markdown else written).split())
    if body.files or utf16_length(text) > TEMPLATE_UNITS:
        raise Refused(
            "the customer has not written for 24 hours, and until they do, WhatsApp takes only the template, "
            f"which holds {TEMPLATE_UNITS} characters and no file"
        )
    variable = {"type": "body", "parameters": [{"type": "text", "text": text}]}
    template = {"name": settings.template, "language": {"code": settings.template_language}, "components": [variable]}
    return {"type": "template", "template": template}
