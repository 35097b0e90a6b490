"""Which conversations, and which parts of them, are played: `--since`, `--until` and `--sample`."""

import hashlib
from dataclasses import dataclass, replace
from datetime import UTC, datetime, time
from functools import partial

from midrun.errors import UserError
from midrun.intake.recordings.times import moment_of, read_time
from midrun.intake.recordings.values import DateOrder, Line, RecordedChat
from midrun.terminal import counted


@dataclass(frozen=True)
class Selection:
    since: datetime | None = None
    until: datetime | None = None
    sample: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.since and self.until and _as_utc(self.since) > _as_utc(self.until):
            raise UserError("--since is later than --until")

    def of(self, chats: list[RecordedChat]) -> tuple[list[RecordedChat], list[str]]:
        """Also returns what the user should be told."""
        chosen, remarks = chats, []
        if self.since or self.until:
            chosen = [cut for chat in chats if (cut := replace(chat, load=partial(self._within, chat))).load()]
            undated = sum(not any(moment_of(line.at) for line in chat.load()[:1]) for chat in chats)
            note = f" {counted(undated, 'conversation')} had no dates." * bool(undated)
            if not chosen:
                raise UserError(f"no customer wrote between --since and --until.{note}")
            remarks.append(f"Within the dates: {len(chosen):,} of {counted(len(chats), 'conversation')}.{note}")
        if self.sample and self.sample < len(chosen):
            remarks.append(
                f"A sample of {self.sample:,} from {counted(len(chosen), 'conversation')}, seed {self.seed}."
            )
            drawn = sorted(range(len(chosen)), key=lambda at: self._lot(chosen[at]))[: self.sample]
            chosen = [chosen[at] for at in sorted(drawn)]
        return chosen, remarks

    def _lot(self, chat: RecordedChat) -> bytes:
        """By its name and not its place, so that a newer export gives mostly the same sample."""
        return hashlib.sha256(ascii((self.seed, chat.id or (chat.recording.name, chat.session))).encode()).digest()

    def _within(self, chat: RecordedChat) -> list[Line]:
        """The customer's lines of that time, with the team's replies to them, even where those came after it."""
        kept, is_replying = [], False
        for line in chat.load():
            if line.role == "customer":
                is_replying = self._includes(line)
            if is_replying:
                kept.append(line)
        return kept

    def _includes(self, line: Line) -> bool:
        if (moment := moment_of(line.at)) is None:
            return False
        is_late_enough = not self.since or _as_utc(self.since) <= _like(self.since, moment)
        return is_late_enough and (not self.until or _like(self.until, moment) <= _as_utc(self.until))


def read_bound(option: str, text: str | None, order: DateOrder | None) -> datetime | None:
    """A day given to `--until` counts whole."""
    if text is None:
        return None
    try:
        moment = moment_of(read_time(text, order)[0])
    except ValueError as error:
        raise UserError(f"{option}: {error}") from None
    if moment is None or text.strip().isdecimal() or sum(map(str.isdecimal, text)) < 5 or len(text.strip()) < 8:
        raise UserError(f"{option}: {text!r} is not a day such as 2025-03-14")
    return datetime.combine(moment, time.max) if option == "--until" and ":" not in text else moment


def _like(bound: datetime, moment: datetime) -> datetime:
    """A bound that names no zone is by the recording's own clock."""
    return _as_utc(moment if bound.tzinfo else moment.replace(tzinfo=None))


def _as_utc(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
