"""Find the file that a message names, without leaving the recording's folder."""

import mimetypes
import posixpath
import unicodedata
from pathlib import Path

from midrun.intake.recordings.values import RecordedFile
from midrun.memory.values import Kind

NOT_EXPORTED = "the file was not included in the export"

# The built-in table alone, so that the result does not depend on what the machine has installed.
_MIME_TYPES = mimetypes.MimeTypes().types_map[True] | {
    **dict.fromkeys([".ogg", ".oga", ".m4a", ".amr", ".flac", ".caf"], "audio/"),
    **dict.fromkeys([".webp", ".avif"], "image/"),
    **dict.fromkeys([".docx", ".md", ".log", ".xlsx", ".xls", ".ods", ".eml", ".mht", ".mhtml", ".zip"], "text/"),
}


def kind_of(name: str, mime_type: str | None = None) -> Kind:
    """What a name suggests. A video is of the kind "voice"."""
    mime_type = _MIME_TYPES.get(posixpath.splitext(name)[1].lower(), mime_type or "")
    if mime_type.startswith(("audio/", "video/")):
        return "voice"
    if mime_type.startswith("image/"):
        return "image"
    return "document" if mime_type.startswith(("text/", "application/pdf")) else "file"


def locate(folder: Path, recorded: str, kind: Kind | None = None) -> RecordedFile:
    """`folder` must be a resolved path."""
    relative = recorded.replace("\\", "/")
    name = posixpath.basename(relative)
    kind = kind or kind_of(name)
    try:
        # macOS stores accented names decomposed, whatever the chat calls them.
        for spelling in (relative, unicodedata.normalize("NFD", relative)):
            path = (folder / spelling).resolve()
            if not path.is_relative_to(folder):
                return RecordedFile(name, kind, error=f"{recorded} is outside the recording's folder")
            if path.is_file():
                return RecordedFile(name, kind, path)
    except (OSError, ValueError, RuntimeError):  # too long, a null byte, a loop of links
        return RecordedFile(name, kind, error=f"{recorded!r} is not a usable file name")
    return RecordedFile(name, kind, error=f"the file {recorded} was not found")
