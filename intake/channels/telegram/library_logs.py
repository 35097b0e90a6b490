"""The token is part of every URL, and the libraries log URLs. In a user's program, nothing else would take it out."""

import logging
from collections.abc import Callable

from midrun.common.redaction import redacted

_LOGGERS = ("httpx", "telegram.Bot", "telegram.request.BaseRequest", "telegram.request.HTTPXRequest")


def keep_out_of_logs(*secrets: str) -> Callable[[], None]:
    """Returns what undoes it."""

    def redact(record: logging.LogRecord) -> bool:
        if (clean := redacted(text := record.getMessage(), secrets)) != text:
            record.msg, record.args = clean, ()
        return True

    def undo() -> None:
        for name in _LOGGERS:
            logging.getLogger(name).removeFilter(redact)

    for name in _LOGGERS:
        logging.getLogger(name).addFilter(redact)
    return undo
