"""Finds the conversations, plays them in parallel, and writes the results in the recordings' order."""

import asyncio
import logging
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from rich.progress import MofNCompleteColumn
from rich.progress import Progress as Bar

from midrun import wiring
from midrun.common.tasks import run_together
from midrun.common.trouble import Outage
from midrun.errors import UserError
from midrun.intake.player import Player, ReplayChannel
from midrun.intake.recordings.find import find_chats
from midrun.intake.recordings.values import Line, ReadOptions, RecordedChat, RecordingError
from midrun.memory.database import StoreError
from midrun.memory.store import Store
from midrun.replay import checks, printing
from midrun.replay.compare import Earlier
from midrun.replay.output import write_results
from midrun.replay.progress import Progress, chat_key, fingerprint
from midrun.replay.report import write_report
from midrun.replay.results import Played, played_lines
from midrun.settings import ModelSettings, Settings
from midrun.terminal import counted, err, say, warn

TIMELINE_UP_TO = 20

log = logging.getLogger("midrun.replay")


@dataclass(frozen=True)
class PlayOptions:
    """What changes a conversation's result."""

    agent: str
    no_agent: bool = False
    own_history: bool = False
    live_tools: bool = False
    no_model: bool = False
    """The built-in responder answers, and what only a model can do is not expected of it."""


async def replay(
    settings: Settings,
    paths: list[Path],
    out: Path,
    reading: ReadOptions,
    options: PlayOptions,
    jobs: int,
    compare: Path | None,
    timeline: bool | None,
) -> bool:
    """Returns whether everything was read and played, and met its expectations."""
    earlier = Earlier(compare) if compare else None
    with tempfile.TemporaryDirectory(prefix="midrun-") as unpacked:
        found = find_chats(paths, reading, Path(unpacked), skip=[out, settings.data_dir])
        unreadable = [str(error) for error in found.errors]
        if unreadable and not found.chats:
            raise UserError("\n".join(unreadable))
        printing.print_remarks(found.remarks)
        if options.no_model:
            settings = _without_model(settings)
        if not options.no_agent and not settings.model_of(options.agent).is_named:
            say("The built-in responder answers, without a language model or tools.", "dim")
        out.mkdir(mode=0o700, parents=True, exist_ok=True)
        progress, is_whole = Progress(out, fingerprint(settings, options)), False
        try:
            async with _player(settings, out, options) as player:
                show = len(found.chats) <= TIMELINE_UP_TO if timeline is None else timeline
                batch = _Batch(player, progress, options, show)
                await batch.play(found.chats, jobs)
            totals = write_results(out, batch.results(), unreadable, earlier)
            write_report(out, batch.results(), totals, unreadable)
            is_whole = not batch.had_errors
        except asyncio.CancelledError:
            warn("Interrupted. The same command goes on from here.")
            raise
        finally:
            progress.close(keep=not is_whole)
    if batch.resumed:
        say(f"Resumed: {counted(batch.resumed, 'conversation')} had been played before.")
    printing.print_totals(totals, out, compared=earlier is not None)
    for problem in unreadable:
        warn(f"Not read: {problem}")
    return not (unreadable or totals.problems)


def _without_model(settings: Settings) -> Settings:
    agents = {name: agent.model_copy(update={"model": None}) for name, agent in settings.agents.items()}
    return settings.model_copy(update={"model": ModelSettings(), "agents": agents})


@asynccontextmanager
async def _player(settings: Settings, out: Path, options: PlayOptions) -> AsyncIterator[Player]:
    ocr = not (options.no_agent or wiring.sees(settings, options.agent))
    channel = ReplayChannel(options.agent)
    async with (
        Store.scratch(out / "files") as store,
        wiring.open_pipeline(settings, store, [channel], live_tools=options.live_tools) as pipeline,
        pipeline.working() as jobs,
    ):
        yield Player(pipeline, channel, jobs, ocr=ocr, own_history=options.own_history)


class _Batch:
    def __init__(self, player: Player, progress: Progress, options: PlayOptions, show: bool) -> None:
        self.resumed = 0
        self.had_errors = False
        self._player = player
        self._progress = progress
        self._options = options
        self._show = show
        self._unshown: list[int] = []
        self._first_started = asyncio.Event()
        self._places: dict[int, int] = {}

    def results(self) -> Iterator[Played]:
        return (self._progress.read(self._places[number]) for number in range(len(self._places)))

    async def play(self, chats: list[RecordedChat], jobs: int) -> None:
        remaining = enumerate(chats)
        columns = (*Bar.get_default_columns(), MofNCompleteColumn())
        with Bar(*columns, console=err, transient=True, disable=self._show or not err.is_terminal) as bar:
            task = bar.add_task("Replaying", total=len(chats))

            async def work() -> None:
                for number, chat in remaining:
                    if number and self._show:  # Somebody is watching, and should soon have something to read.
                        await self._first_started.wait()
                    self._places[number] = await self._place_of(chat)
                    self._first_started.set()
                    bar.advance(task)
                    if self._show:
                        self._print(number)

            await run_together(*(work() for _ in range(jobs)))

    def _print(self, ended: int) -> None:
        """Each conversation as it ends, but none before the first."""
        self._unshown.append(ended)
        if 0 in self._places:
            for number in sorted(self._unshown):
                printing.print_conversation(self._progress.read(self._places[number]))
            self._unshown.clear()

    async def _place_of(self, chat: RecordedChat) -> int:
        key = b"unreadable"
        try:
            lines = chat.load()
            has_files = any(line.file for line in lines)
            key = await asyncio.to_thread(chat_key, chat, lines) if has_files else chat_key(chat, lines)
            if (place := self._progress.find(key)) is not None:
                self.resumed += 1
                return place
            played = await self._play(chat, lines)
        except (StoreError, Outage):  # No other conversation would fare better.
            raise
        except Exception as error:
            if not isinstance(error, RecordingError):
                log.exception("conversation failed")
            played = Played(str(chat.recording), chat.session, error=f"{type(error).__name__}: {error}")
        self.had_errors |= bool(played.errors)
        return self._progress.add(key, played)

    async def _play(self, chat: RecordedChat, lines: list[Line]) -> Played:
        contents = await self._player.read_ahead(lines)
        self._first_started.set()
        if self._options.no_agent:
            return Played(str(chat.recording), chat.session, played_lines(lines, contents, []))
        conversation = await self._player.play(chat.session, lines, contents)
        outcomes = played_lines(lines, contents, conversation.messages)
        checked = list(checks.check(lines, outcomes, conversation.runs, no_model=self._options.no_model))
        return Played(str(chat.recording), chat.session, outcomes, conversation, checked)
