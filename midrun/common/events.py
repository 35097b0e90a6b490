"""Things that happen are logged once, and counted from the same call, whatever the log's level is."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

listeners: set[Callable[[object, Mapping[str, Any]], None]] = set()
"""Each is given an event's message and its `extra` fields."""


class EventLog(logging.LoggerAdapter[logging.Logger]):
    def __init__(self, name: str) -> None:
        super().__init__(logging.getLogger(name))

    def log(self, level: int, msg: object, *args: object, **kwargs: Any) -> None:
        fields = kwargs.get("extra") or {}
        for listener in listeners:
            listener(msg, fields)
        if fields and self.isEnabledFor(level):  # Python's own formatters show the message alone.
            kwargs["extra"] = {**fields, "event": msg}
            msg = with_fields(str(msg), fields)
        self.logger.log(level, msg, *args, **kwargs)


def with_fields(text: str, fields: Mapping[str, Any]) -> str:
    return " ".join([text, *(f"{name}={value}" for name, value in fields.items())])
