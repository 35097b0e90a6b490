"""Walk a JSON document of any size, building only the parts that are asked for."""

from collections.abc import Iterator
from typing import Any, TextIO

import ijson  # type: ignore[import-untyped, unused-ignore]

MAX_DEPTH = 64
MAX_VALUE_CHARACTERS = 4_000_000
_CHUNK_CHARACTERS = 16_384

Event = tuple[str, Any]


class JsonStream:
    """Whoever is handed an event must consume its value: with `members`, `items`, `build` or `skip`."""

    def __init__(self, file: TextIO) -> None:
        self.line = 1
        self._events = self._parse(file)

    def document(self) -> Iterator[Event]:
        """Yields once; going on checks that nothing follows."""
        return self._events

    def members(self, start: Event) -> Iterator[tuple[str, Event]]:
        """A value that is not an object has none."""
        if start[0] != "start_map":
            self.skip(start)
            return
        while (event := next(self._events))[0] != "end_map":
            yield event[1], next(self._events)

    def items(self, start: Event) -> Iterator[Event]:
        if start[0] != "start_array":
            self.skip(start)
            return
        while (event := next(self._events))[0] != "end_array":
            yield event

    def build(self, start: Event, depth: int = 0) -> Any:
        if depth > MAX_DEPTH:
            raise ValueError(f"nested more than {MAX_DEPTH} levels deep")
        if start[0] == "start_map":
            return {key: self.build(event, depth + 1) for key, event in self.members(start)}
        if start[0] == "start_array":
            return [self.build(event, depth + 1) for event in self.items(start)]
        return start[1]

    def skip(self, start: Event) -> None:
        depth = int(start[0].startswith("start_"))
        while depth:
            name = next(self._events)[0]
            depth += name.startswith("start_") - name.startswith("end_")
            if depth > MAX_DEPTH:
                raise ValueError(f"nested more than {MAX_DEPTH} levels deep")

    def _parse(self, file: TextIO) -> Iterator[Event]:
        events = ijson.sendable_list()
        parser = ijson.basic_parse_coro(events, use_float=True)
        unfinished = 0
        try:
            while chunk := file.read(_CHUNK_CHARACTERS):
                # Line by line, so that an error has its place and the events before it are delivered.
                for line in chunk.splitlines(keepends=True):
                    parser.send(line.encode())
                    unfinished = 0 if events else unfinished + len(line)
                    yield from events
                    events.clear()
                    self.line += line.endswith("\n")
                if unfinished > MAX_VALUE_CHARACTERS:
                    raise ValueError(f"a value is longer than {MAX_VALUE_CHARACTERS:,} characters")
            parser.close()
            yield from events
        except ijson.JSONError as error:
            cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
            raise ValueError(f"not valid JSON ({cause.splitlines()[0]})") from None
