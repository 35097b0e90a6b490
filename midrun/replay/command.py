"""Finds the conversations, has them played, and writes and prints the results."""

import asyncio
import gc
import tempfile
import uuid
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from zoneinfo import ZoneInfo

from midrun import wiring
from midrun.errors import UserError
from midrun.intake.player import Player, PlayerOptions, ReplayChannel
from midrun.intake.recordings.find import find_chats
from midrun.intake.recordings.values import RecordedChat
from midrun.memory.store import Store
from midrun.replay import downloads, models, printing
from midrun.replay.batch import Batch
from midrun.replay.compare import Comparison, Earlier
from midrun.replay.estimate import print_estimate
from midrun.replay.options import Options, agent_of
from midrun.replay.output import open_output
from midrun.replay.playback import Responses, name_of
from midrun.replay.progress import Progress, fingerprint
from midrun.replay.questions import questions
from midrun.replay.report import open_report
from midrun.replay.scores import Scores
from midrun.replay.topics import find_topics
from midrun.replay.totals import Outcome, Totals
from midrun.settings import Settings
from midrun.terminal import counted, say, warn
from midrun.wiring.knowledge import open_embedder
from midrun.wiring.models import open_model


async def replay(settings: Settings, options: Options) -> bool:
    """Returns whether everything was read and played, and met its expectations."""
    wiring.chosen_agent(settings, options.play.agent)
    earlier = Earlier(options.compare) if options.compare else None
    path = options.record or options.playback
    responses = Responses(path, is_recording=bool(options.record)) if path else None
    if options.play.no_model:
        settings = models.without_model(settings)
    elif responses:
        settings = models.as_recorded(settings, responses)
    with tempfile.TemporaryDirectory(prefix="midrun-") as unpacked:
        skip = [options.out, settings.data_dir, *filter(None, [path])]
        found = find_chats(options.paths, options.reading, Path(unpacked), skip)
        if found.errors and not found.chats:
            raise UserError("\n".join(map(str, found.errors)))
        printing.print_found(found)
        chats, selected = options.selection.of(found.chats)
        for remark in selected:
            say(remark)
        totals = Totals(found, selected, scores=Scores() if options.judge else None, is_compared=bool(earlier))
        if options.estimate:
            print_estimate(settings, options, chats)
        else:
            if not await _prepare_models(settings, options, chats):
                if options.judge or options.record:
                    raise UserError("--judge and --record cannot do without the model")
                settings = models.without_model(settings)
                options = replace(options, play=replace(options.play, no_model=True))
            await _play(settings, options, chats, totals, earlier, responses)
            printing.print_totals(totals, options.out)
    if responses and responses.missed:
        warn(f"{counted(responses.missed, 'request')} had changed. If that is meant, replay with --record {path}.")
    for problem in totals.unreadable:
        warn(f"Not read: {problem}")
    return not (found.errors or totals.problems or (responses and responses.missed))


async def _prepare_models(settings: Settings, options: Options, chats: list[RecordedChat]) -> bool:
    names = {options.play.agent or chat.agent or settings.default_agent for chat in chats} & settings.agents.keys()
    agents = {} if options.play.no_agent else {name: settings.agents[name] for name in names}
    used = [settings.model_of(name) for name, agent in agents.items() if not agent.handler]
    used += filter(None, [models.judge_settings(settings, options)] if options.judge else [])
    embedded = not options.playback and any(model.is_embedded for model in used)
    searches = options.judge or any(agent.knowledge for agent in agents.values())  # Topics need embeddings too.
    return await downloads.prepare(settings, chats, embedded=embedded, searches=searches)


async def _play(
    settings: Settings,
    options: Options,
    chats: list[RecordedChat],
    totals: Totals,
    earlier: Earlier | None,
    responses: Responses | None,
) -> None:
    agent = wiring.chosen_agent(settings, options.play.agent)
    if not options.play.no_agent and settings.uses_builtin_responder(agent):
        say("The built-in responder answers, without a language model or tools.", "dim")
    is_whole = False
    async with AsyncExitStack() as stack:
        judging = models.Judging(settings, options, responses, stack)
        options.out.mkdir(mode=0o700, parents=True, exist_ok=True)
        # With a file of responses, every request has to be made; that file is what a broken recording resumes from.
        progress = Progress(options.out, uuid.uuid4().hex if responses else fingerprint(settings, options.play))
        stack.callback(lambda: progress.close(keep=not is_whole))
        if responses and responses.is_recording:
            name = name_of(settings.model) if settings.model.is_named else ""
            stack.callback(lambda: responses.save(name, is_whole=is_whole))
        try:
            batch = Batch(chats, await _players(settings, options, responses, stack), judging.judge, progress, options)
            # Or a tenth of a long replay goes to searching for garbage, among the libraries' objects and young ones.
            gc.freeze()
            gc.set_threshold(20_000)
            await batch.play()
            totals.judge = judging.opened
            if options.judge:
                totals.topics = await find_topics(batch.results(), open_embedder(settings.embeddings, stack))
        except asyncio.CancelledError:
            warn("Interrupted. The same command goes on from here.")
            raise
        _write(options.out, batch, totals, earlier)
        is_whole = not batch.had_errors
    if batch.resumed:
        say(f"Resumed: {counted(batch.resumed, 'conversation')} had been played before.")


async def _players(
    settings: Settings, options: Options, responses: Responses | None, stack: AsyncExitStack
) -> Callable[[RecordedChat], Player]:
    play = options.play
    channels = [ReplayChannel(name, ocr=not (play.no_agent or wiring.sees(settings, name))) for name in settings.agents]
    store = await stack.enter_async_context(Store.scratch(options.out / "files"))
    opening = responses.open_model if responses else open_model
    pipeline = await stack.enter_async_context(
        wiring.open_pipeline(settings, store, channels, live_tools=play.live_tools, open_model=opening)
    )
    jobs = await stack.enter_async_context(pipeline.working())
    zone = ZoneInfo(settings.timezone) if settings.timezone else None
    timing = PlayerOptions(play.own_history, zone, responses.started_at if responses else None)
    players = {channel.agent: Player(pipeline, channel, jobs, timing) for channel in channels}
    return lambda chat: players[agent_of(chat, settings, play)]


def _write(out: Path, batch: Batch, totals: Totals, earlier: Earlier | None) -> None:
    totals.topics.write_drafts(out)
    with open_output(out, totals) as add_to_files, open_report(out, totals) as add_to_report:
        for number, played in enumerate(batch.results()):
            found = questions(played)
            outcome = Outcome(number, played, found, earlier.compare(played, found) if earlier else Comparison())
            totals.add(outcome)
            add_to_files(outcome)
            add_to_report(outcome)
