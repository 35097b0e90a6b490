"""Which answers differ from an earlier replay's."""

import json
from collections import defaultdict
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path, PurePath

from midrun.errors import UserError
from midrun.replay.results import Played


@dataclass(frozen=True)
class Change:
    run: int
    """Counted from 1 within the conversation."""
    before: str | None
    after: str | None


class Earlier:
    def __init__(self, folder: Path) -> None:
        path = folder / "runs.jsonl" if folder.is_dir() else folder
        self._answers: dict[str, dict[str, list[str | None]]] = defaultdict(lambda: defaultdict(list))
        try:
            with path.open(encoding="utf-8-sig") as lines:
                for record in map(json.loads, filter(str.strip, lines)):
                    self._answers[record["session"]][record.get("recording", "")].append(record["reply"])
        except OSError as error:
            raise UserError(f"--compare: cannot read {path}: {error.strerror}") from None
        except (ValueError, KeyError, TypeError):
            raise UserError(f"--compare: {path} is not the runs.jsonl of a replay") from None

    def changes(self, played: Played) -> list[Change]:
        pairs = zip_longest(self._answers_to(played), [view.answer for view in played.runs])
        return [Change(number, before, after) for number, (before, after) in enumerate(pairs, 1) if before != after]

    def _answers_to(self, played: Played) -> list[str | None]:
        """The recording may have been given by another path, so the one that ends most alike is taken."""
        by_recording = self._answers.get(played.session, {})
        if played.recording in by_recording:
            return by_recording[played.recording]
        ours = PurePath(played.recording).parts[::-1]
        best = max(
            by_recording,
            key=lambda theirs: [*map(str.__eq__, ours, PurePath(theirs).parts[::-1])],
            default=None,
        )
        return [] if best is None else by_recording[best]
