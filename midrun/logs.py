"""Logs hold what happened, and never what was said, nor a secret."""

import json
import logging
import traceback
from collections.abc import Iterable
from datetime import UTC, datetime

from midrun.common.events import with_fields
from midrun.common.redaction import redacted
from midrun.media.images import silence_decoders

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "color_message"}


class _Formatter(logging.Formatter):
    def __init__(self, secrets: Iterable[str], structured: bool) -> None:
        super().__init__()
        self._secrets = list(secrets)
        self._structured = structured

    def format(self, record: logging.LogRecord) -> str:
        details = {name: value for name, value in vars(record).items() if name not in _STANDARD}
        event = details.pop("event", None) or record.getMessage()
        if record.exc_info and (error := record.exc_info[1]):
            # Where it happened, without the exception's text, which can quote a message.
            frames = traceback.extract_tb(error.__traceback__)[-6:]
            details |= {
                "error": type(error).__name__,
                "at": [f"{each.filename}:{each.lineno}" for each in frames],
            }
        if not self._structured:
            return redacted(with_fields(event, details), self._secrets)
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        entry = {
            "time": time,
            "level": record.levelname.lower(),
            "logger": record.name,
            "event": event,
        }
        return redacted(json.dumps(entry | details, default=str, ensure_ascii=False), self._secrets)


def set_up(secrets: Iterable[str], *, structured: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(secrets, structured))
    # Libraries stay at warnings: below that, the HTTP clients log URLs, and some URLs hold a token.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("midrun").setLevel(logging.INFO if structured else logging.WARNING)
    silence_decoders()
    # A command shows each run's outcome itself.
    logging.getLogger("midrun.runs").setLevel(logging.NOTSET if structured else logging.ERROR)
