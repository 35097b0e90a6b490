"""A saved email, as its headers, its text and its attachments. A web page saved as one file (MHTML) is one too."""

import email.policy
import re
from collections.abc import Iterator
from email.errors import CloseBoundaryNotFoundDefect
from email.message import EmailMessage, MIMEPart
from email.parser import BytesHeaderParser, BytesParser
from functools import partial
from pathlib import Path
from typing import cast

from midrun.media.formats.bundles import Member
from midrun.media.formats.extract import Extract, Gallery
from midrun.media.formats.html import html_text
from midrun.media.formats.plain import decode

_SHOWN_HEADERS = ("From", "To", "Cc", "Date", "Subject")
_TECHNICAL_HEADERS = ("MIME-Version", "Message-ID", "Received", "Content-Type")
_NOT_CONTENT = {"text/css", "application/pkcs7-signature", "application/x-pkcs7-signature", "application/pgp-signature"}
_MBOX_SEPARATOR = re.compile(rb"^From \S+ +\w{3} \w{3} .*\n", re.MULTILINE)
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"

Part = tuple[str, Extract] | Member


def is_email(head: bytes) -> bool:
    """A pasted "From: … To: …" is plain text: only a mail program writes the technical headers."""
    headers = BytesHeaderParser().parsebytes(head.removeprefix(_BYTE_ORDER_MARK).lstrip())
    return ("From" in headers or "Subject" in headers) and any(name in headers for name in _TECHNICAL_HEADERS)


def email_parts(path: Path, gallery: Gallery) -> Iterator[Part]:
    data = path.read_bytes().removeprefix(_BYTE_ORDER_MARK).lstrip()
    if _MBOX_SEPARATOR.match(data):
        for number, message in enumerate(_MBOX_SEPARATOR.split(data)[1:], 1):
            yield Member(f"message {number}", partial(bytes, message))
    else:
        yield from _message(BytesParser(policy=email.policy.default).parsebytes(data), gallery)


def _message(message: MIMEPart, gallery: Gallery) -> Iterator[Part]:
    yield "", Extract("\n".join(f"{name}: {message[name]}" for name in _SHOWN_HEADERS if message[name]))
    yield from _parts(message, gallery)


def _parts(part: MIMEPart, gallery: Gallery) -> Iterator[Part]:
    kind = part.get_content_type()
    if transfer := part["Content-Transfer-Encoding"]:  # With a space after its name, base64 would stay undecoded.
        part.replace_header("Content-Transfer-Encoding", transfer.cte)
    if kind in ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime"):
        yield "", Extract(notes=["the message is encrypted or sealed, and its text cannot be read"])
    elif part.is_multipart():
        yield from _inner_parts(part, gallery)
    elif kind in ("text/plain", "text/html") and not part.is_attachment():
        text = part.get_content() if _states_its_charset(part) else decode(_payload(part))
        text = html_text(text, gallery) if kind == "text/html" else text.replace("\r\n", "\n").strip()
        yield "", Extract(text)
    elif part.get_content_maintype() == "image" and not part.is_attachment():
        yield "", Extract(notes=[gallery.add_embedded(_payload(part))])
    elif kind not in _NOT_CONTENT:
        yield Member(part.get_filename() or "", partial(_payload, part))


def _inner_parts(part: MIMEPart, gallery: Gallery) -> Iterator[Part]:
    inner = cast(list[EmailMessage], part.get_payload())
    if part.get_content_type() == "multipart/alternative":
        # The plain version is often only "open this in a browser", and the richest comes last.
        texts = [each for each in inner if each.get_content_type() in ("text/plain", "text/html")]
        richest = [each for each in inner if each in texts or each.is_multipart()][-1:]
        inner = richest + [each for each in inner if each not in texts and not each.is_multipart()]
    for each in inner:
        if part.get_content_type() == "message/rfc822":
            yield "[An attached email]", Extract()
            yield from _message(each, gallery)
        else:
            yield from _parts(each, gallery)
    if any(isinstance(defect, CloseBoundaryNotFoundDefect) for defect in part.defects):
        yield "", Extract(notes=["the email is incomplete: its end is missing"])


def _states_its_charset(part: MIMEPart) -> bool:
    try:
        return bool(" ".encode(part.get_content_charset() or ""))
    except LookupError:
        return False


def _payload(part: MIMEPart) -> bytes:
    return cast(bytes, part.get_payload(decode=True))
