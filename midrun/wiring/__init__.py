"""Builds the pipeline that the settings describe."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import replace
from functools import cache
from importlib.util import find_spec

from filelock import FileLock, Timeout

from midrun.agent.backpressure import Backpressure
from midrun.agent.handlers.adapter import Adapter
from midrun.agent.loop.prompts import Prompts
from midrun.agent.notices import Notices
from midrun.agent.run import Manners, Shared
from midrun.agent.runner import Runner
from midrun.agent.session.delays import Delays
from midrun.agent.tools.step import StepRules
from midrun.common.breaker import Breaker
from midrun.common.setting_types import revealed
from midrun.config import secrets_of
from midrun.errors import UserError
from midrun.intake.admission import Admission, Routing
from midrun.intake.channel import Channel
from midrun.intake.channels import CHANNELS
from midrun.intake.file_reader import Cache, Reader
from midrun.intake.health import Health
from midrun.intake.image_text import ImageTexts
from midrun.intake.normalize import NormalizeOptions, Normalizer
from midrun.intake.pipeline import Pipeline
from midrun.intake.session_keys import KeyTemplate
from midrun.intake.typing_indicator import TypingIndicator
from midrun.media.errors import MediaError
from midrun.media.speech import SpeechOptions, open_transcriber
from midrun.memory import reading_cache
from midrun.memory.database import Database
from midrun.memory.file_store import Files
from midrun.memory.private import private_folder
from midrun.memory.sqlite.database import SqliteDatabase
from midrun.memory.store import DATABASE_FILE, Store
from midrun.settings import AgentSettings, Settings
from midrun.wiring.agents import AgentBuilder, OpenModel, handler_of
from midrun.wiring.knowledge import KnowledgeBuilder
from midrun.wiring.models import open_model

HANDLER_HISTORY = 100
OWN_ENTRIES = (
    "midrun.db",
    "midrun.writing",
    "midrun.migrating",
    "files",
    "file-cache",
    "cache",
    "http-token",
    "serve.lock",
)


@asynccontextmanager
async def open_store(settings: Settings) -> AsyncIterator[Store]:
    """The live store."""
    secure_data_dir(settings)
    if url := revealed(settings.database_url):
        require_postgres()
        from midrun.memory.postgres.store import open_postgres

        store = await open_postgres(url, settings.data_dir / "file-cache")
    else:
        store = Store.in_folder(settings.data_dir)
    async with store:
        yield store


@contextmanager
def only_server(settings: Settings) -> Iterator[None]:
    """A SQLite store has one server."""
    try:
        lock = FileLock(settings.data_dir / "serve.lock").acquire(blocking=False)
    except Timeout:
        raise UserError(f"another midrun serve is already running on {settings.data_dir}") from None
    with lock:
        yield


@asynccontextmanager
async def open_reader(
    settings: Settings, files: Files, db: Database | None = None, breaker: Breaker | None = None
) -> AsyncIterator[Reader]:
    """Without the live database, transcripts are kept in a cache of their own."""
    speech = settings.speech
    options = SpeechOptions(
        speech.model,
        speech.language,
        speech.device,
        tuple(speech.vocabulary),
        speech.base_url,
        revealed(speech.api_key),
        speech.engine,
    )
    async with AsyncExitStack() as stack:

        @cache
        def own_cache() -> Database:
            secure_data_dir(settings)
            opened = SqliteDatabase(settings.data_dir / "cache" / DATABASE_FILE)
            stack.push_async_callback(opened.close)
            return opened

        kept_in = Cache(lambda: db, reading_cache.put_if_linked) if db else Cache(own_cache)
        try:
            reader = Reader(files, kept_in, open_transcriber(options), options, breaker or Breaker("speech"))
        except MediaError as error:
            raise UserError(f"speech: {error}") from None
        try:
            yield reader
        finally:
            await reader.close()


@asynccontextmanager
async def open_channels(settings: Settings) -> AsyncIterator[list[Channel]]:
    """Those that the settings switch on."""
    async with AsyncExitStack() as stack:
        channels = []
        for name in CHANNELS:
            for agent, table in settings.accounts(name).items():
                channels.append(channel := table.open(name, agent))
                stack.push_async_callback(channel.close)
        yield channels


@asynccontextmanager
async def open_pipeline(
    settings: Settings,
    store: Store,
    channels: Sequence[Channel],
    *,
    serving: bool = False,
    waits_for_knowledge: bool = False,
    live_tools: bool = False,
    open_model: OpenModel = open_model,
) -> AsyncIterator[Pipeline]:
    """A pipeline that is `serving` keeps its transcripts in the store, reads images in the background, and holds
    answers back for senders who have more to say."""
    async with AsyncExitStack() as stack:
        db, notices, backpressure = store.db, Notices(settings.notices), Backpressure()
        health = Health(store, channels, notices)
        opening = open_reader(settings, store.files, db if serving else None, health.breaker("speech"))
        reader = await stack.enter_async_context(opening)
        options = NormalizeOptions({name: sees(settings, name) for name in settings.agents}, settings.normalize_timeout)
        image_texts = ImageTexts(db, reader, in_background=serving)
        prompts = Prompts(store.files, image_texts.read_for_prompt)
        in_background = serving and not waits_for_knowledge
        knowledge = KnowledgeBuilder(settings, stack, reader.transcriber, health.breaker("embeddings"), in_background)
        builder = AgentBuilder(settings, db, prompts, notices, health, knowledge, stack, open_model)
        agents = {name: builder.build(name) for name in settings.agents_in_order}
        manners = _manners(settings, serving=serving, live_tools=live_tools)
        shared = Shared(store, backpressure, Delays(db, notices), notices, settings.hours, manners)
        stack.push_async_callback((typing := TypingIndicator(db)).close)
        yield Pipeline(
            store,
            channels,
            Admission(db, {name: _routing(agent) for name, agent in settings.agents.items()}, notices),
            backpressure,
            typing,
            reader,
            Normalizer(store, reader, channels, health, notices, options),
            image_texts,
            Runner(shared, agents),
            notices,
            health,
        )


def secure_data_dir(settings: Settings) -> None:
    """A folder that also holds other things keeps its mode. What midrun puts there is private by itself."""
    folder = settings.data_dir
    if not folder.exists() or all(path.name.startswith(OWN_ENTRIES) for path in folder.iterdir()):
        private_folder(folder)


def require_postgres() -> None:
    if not (find_spec("psycopg") and find_spec("procrastinate")):
        raise UserError("database_url needs the postgres extra: install midrun[postgres]")


def sees(settings: Settings, agent: str) -> bool:
    if handler := handler_of(settings.agents[agent]):
        return isinstance(handler, Adapter) and handler.vision
    return settings.model_of(agent).sees


def chosen_agent(settings: Settings, name: str | None) -> str:
    if name and name not in settings.agents:
        raise UserError(f"there is no agent named {name!r}; the settings have {', '.join(settings.agents)}")
    return name or settings.default_agent


def _manners(settings: Settings, *, serving: bool, live_tools: bool) -> Mapping[str, Manners]:
    rules = StepRules(0, live_tools, set(secrets_of(settings)))
    manners: dict[str, Manners] = defaultdict(lambda: Manners(rules))
    for name, agent in settings.agents.items():
        own = Manners(
            replace(rules, approval_seconds=agent.approval_hours * 3600), agent.settle_seconds if serving else 0
        )
        manners[name] = replace(own, earlier_entries=HANDLER_HISTORY) if agent.handler else own
    return manners


def _routing(agent: AgentSettings) -> Routing:
    max_messages = agent.max_messages_per_run if agent.accept_while_running else None
    return Routing(KeyTemplate(agent.session_key), max_messages)
