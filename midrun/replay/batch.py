"""Plays conversations in parallel, has them judged, and keeps their results in the recordings' order."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from dataclasses import replace

from rich.progress import MofNCompleteColumn
from rich.progress import Progress as Bar

from midrun.common.tasks import run_together
from midrun.common.trouble import Outage
from midrun.errors import UserError
from midrun.intake.player import Player
from midrun.intake.recordings.values import Line, RecordedChat, RecordingError
from midrun.memory.database import StoreError
from midrun.replay import checks, printing
from midrun.replay.grading import with_criteria, with_grades
from midrun.replay.judge import Judge
from midrun.replay.options import Options
from midrun.replay.progress import Progress, chat_key
from midrun.replay.results import Played, played_lines
from midrun.terminal import err

TIMELINE_UP_TO = 20

log = logging.getLogger("midrun.replay")


class Batch:
    def __init__(
        self,
        chats: list[RecordedChat],
        player_of: Callable[[RecordedChat], Player],
        judge: Callable[[], Judge | None],
        progress: Progress,
        options: Options,
    ) -> None:
        self.resumed = 0
        self.had_errors = False
        self._chats = chats
        self._player_of = player_of
        self._judge = judge
        self._progress = progress
        self._options = options
        self._show = len(chats) <= TIMELINE_UP_TO if options.timeline is None else options.timeline
        self._unshown: list[int] = []
        self._first_started = asyncio.Event()
        self._places: dict[int, int] = {}

    def results(self) -> Iterator[Played]:
        return (self._progress.read(self._places[number]) for number in range(len(self._places)))

    async def play(self) -> None:
        remaining = enumerate(self._chats)
        columns = (*Bar.get_default_columns(), MofNCompleteColumn())
        with Bar(*columns, console=err, transient=True, disable=self._show or not err.is_terminal) as bar:
            task = bar.add_task("Replaying", total=len(self._chats))

            async def work() -> None:
                for number, chat in remaining:
                    if number and self._show:  # Somebody is watching, and should soon have something to read.
                        await self._first_started.wait()
                    place, played = await self._played(chat)
                    self._first_started.set()
                    judged = await self._judged(played)
                    self._places[number] = place if judged is played else self._progress.add(None, judged)
                    bar.advance(task)
                    if self._show:
                        self._print(number)

            await run_together(*(work() for _ in range(self._options.jobs)))

    def _print(self, ended: int) -> None:
        """Each conversation as it ends, but none before the first."""
        self._unshown.append(ended)
        if 0 in self._places:
            for number in sorted(self._unshown):
                printing.print_conversation(self._progress.read(self._places[number]))
            self._unshown.clear()

    async def _played(self, chat: RecordedChat) -> tuple[int, Played]:
        """It is saved before it is judged, so that the judge's failure costs none of the agent's answers."""
        key, played = None, Played(str(chat.recording), chat.session, chat.id)
        try:
            lines = chat.load()
            has_files = any(line.file for line in lines)
            key = await asyncio.to_thread(chat_key, chat, lines) if has_files else chat_key(chat, lines)
            if (place := self._progress.find(key)) is not None:
                self.resumed += 1
                return place, self._progress.read(place)
            played = await self._play(self._player_of(chat), played, lines)
        except (StoreError, Outage):  # No other conversation would fare better.
            raise
        except (RecordingError, UserError) as error:
            played = replace(played, error=str(error))
        except Exception as error:
            log.exception("conversation failed")
            played = replace(played, error=f"{type(error).__name__}: {error}")
        self.had_errors |= bool(played.errors)
        return self._progress.add(None if played.errors else key, played), played

    async def _play(self, player: Player, played: Played, lines: list[Line]) -> Played:
        contents = await player.read_ahead(lines)
        self._first_started.set()
        if self._options.play.no_agent:
            return replace(played, lines=played_lines(lines, contents, []))
        conversation = await player.play(played.session, lines, contents)
        played = replace(played, lines=played_lines(lines, contents, conversation.messages), conversation=conversation)
        return replace(played, checks=list(checks.check(lines, played, no_model=self._options.play.no_model)))

    async def _judged(self, played: Played) -> Played:
        if any(check.criterion for check in played.checks):
            played = await with_criteria(played, self._judge())
        if self._options.judge and played.conversation and (judge := self._judge()):
            played = await with_grades(played, judge)
        return played
