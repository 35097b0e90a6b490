"""Files inside a file, as in a zip or an email, put together as one text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from midrun.media.formats.extract import Extract

_NAME_CHARS = 100
_CUT_NOTE_CHARS = 55
_LEAST_CHARS = 80


@dataclass(frozen=True)
class Member:
    name: str
    load: Callable[[], bytes]

    @property
    def heading(self) -> str:
        name = " ".join(self.name.split())
        return f'[File "{name[-_NAME_CHARS:]}"]' if name else "[File]"


def join_parts(parts: Sequence[tuple[str, Extract]], max_chars: int) -> str:
    """Each part under its heading. Long ones are cut alike, so that one log or sheet does not crowd out the rest."""
    room = max_chars - sum(len(heading) + sum(len(note) + 3 for note in part.notes) + 3 for heading, part in parts)
    lengths = sorted(len(part.text) for _, part in parts)
    share = max_chars
    for done, length in enumerate(lengths):
        if length > (even := room // (len(lengths) - done)):
            share = max(even - _CUT_NOTE_CHARS, _LEAST_CHARS)
            break
        room -= length
    return "\n\n".join("\n".join(filter(None, [heading, part.within(share)])) for heading, part in parts).strip()
