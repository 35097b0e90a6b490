"""Builds the pipeline that the settings describe."""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from midrun.agent.backpressure import Backpressure
from midrun.agent.loop import delegate
from midrun.agent.loop.builtin_responder import BuiltinResponder
from midrun.agent.loop.model_loop import ModelLoop
from midrun.agent.loop.model_responder import ModelResponder
from midrun.agent.loop.prompts import MAX_IMAGES, Limits, Prompts
from midrun.agent.loop.summary import Summarizer
from midrun.agent.models.base import Model
from midrun.agent.models.daily_cap import CappedModel
from midrun.agent.notices import Notices
from midrun.agent.run import Shared
from midrun.agent.runner import Runner
from midrun.agent.session.delays import Delays
from midrun.agent.tools import hand_to_person
from midrun.agent.tools.base import Tool, Toolbox, ToolSource
from midrun.agent.tools.knowledge import Knowledge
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
from midrun.media.documents import read_document
from midrun.media.errors import MediaError
from midrun.media.speech import SpeechOptions, open_transcriber
from midrun.memory import reading_cache
from midrun.memory.database import Database
from midrun.memory.file_store import Files
from midrun.memory.private import private_folder
from midrun.memory.sqlite import SqliteDatabase
from midrun.memory.store import DATABASE_FILE, Store
from midrun.settings import OPENAI_URL, AgentSettings, McpSettings, ModelSettings, Settings
from midrun.toolfiles import load_tools

if TYPE_CHECKING:
    from midrun.agent.tools.mcp_server import McpServer

KNOWLEDGE_CHARS = 5_000_000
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
    settings: Settings, store: Store, channels: Sequence[Channel], *, serving: bool = False, live_tools: bool = False
) -> AsyncIterator[Pipeline]:
    """A pipeline that is `serving` keeps its transcripts in the store, and reads images in the background."""
    async with AsyncExitStack() as stack:
        db, notices, backpressure = store.db, Notices(settings.notices), Backpressure()
        health = Health(store, channels, notices)
        opening = open_reader(settings, store.files, db if serving else None, health.breaker("speech"))
        reader = await stack.enter_async_context(opening)
        options = NormalizeOptions({name: sees(settings, name) for name in settings.agents}, settings.normalize_timeout)
        image_texts = ImageTexts(db, reader, in_background=serving)
        builder = _AgentBuilder(settings, db, Prompts(store.files, image_texts.read_for_prompt), notices, health, stack)
        agents = {name: builder.build(name) for name in settings.agents_in_order}
        shared = Shared(db, backpressure, Delays(db, notices), StepRules(live_tools, set(secrets_of(settings))))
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
            Runner(shared, agents, notices),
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
    model = settings.model_of(agent)
    return model.is_named and model.vision


def chosen_agent(settings: Settings, name: str | None) -> str:
    if name and name not in settings.agents:
        raise UserError(f"there is no agent named {name!r}; the settings have {', '.join(settings.agents)}")
    return name or settings.default_agent


def open_model(settings: ModelSettings, stack: AsyncExitStack) -> Model:
    # The SDK is slow to import, and several commands need no model.
    from midrun.agent.models.chat_completions import ChatModel
    from midrun.agent.models.endpoint import Endpoint, EndpointOptions
    from midrun.agent.models.responses import ResponsesModel

    endpoint = Endpoint(
        EndpointOptions(
            settings.name or "default",  # A server that holds one model does not care for its name.
            settings.base_url or OPENAI_URL,
            revealed(settings.api_key),
            settings.timeout,
            settings.max_concurrent,
            settings.options,
        )
    )
    stack.push_async_callback(endpoint.close)
    return ChatModel(endpoint) if settings.api == "chat" else ResponsesModel(endpoint)


def open_mcp(name: str, settings: McpSettings, stack: AsyncExitStack) -> "McpServer":
    from midrun.agent.tools.mcp_server import (  # The SDK is slow to import, and most agents need none.
        McpOptions,
        McpServer,
    )

    env = {key: value.get_secret_value() for key, value in settings.env.items()}
    headers = {key: value.get_secret_value() for key, value in settings.headers.items()}
    server = McpServer(
        McpOptions(
            name,
            settings.command,
            settings.args,
            env,
            settings.cwd,
            settings.url,
            headers,
            settings.tools,
            settings.read_only,
            settings.timeout,
        )
    )
    stack.push_async_callback(server.close)
    return server


def open_knowledge(agent: str, folder: Path) -> Knowledge:
    if not folder.is_dir():
        raise UserError(f"agents.{agent}.knowledge: the folder {folder} does not exist")
    return Knowledge(folder, _knowledge_text)


class _AgentBuilder:
    def __init__(
        self,
        settings: Settings,
        db: Database,
        prompts: Prompts,
        notices: Notices,
        health: Health,
        stack: AsyncExitStack,
    ) -> None:
        self._settings = settings
        self._db = db
        self._prompts = prompts
        self._notices = notices
        self._health = health
        self._stack = stack
        self._load_tools: Callable[[Path], list[Tool]] = cache(load_tools)
        self._responders: list[tuple[ModelSettings, ModelResponder]] = []
        self._as_tools: dict[str, Tool] = {}

    def build(self, name: str) -> ModelLoop:
        """The agents that this one uses as tools must have been built."""
        settings, model = self._settings.agents[name], self._settings.model_of(name)
        knowledge = open_knowledge(name, settings.knowledge) if settings.knowledge else None
        tools = [tool for path in settings.tools for tool in self._load_tools(path)]
        tools += [self._as_tools[other] for other in settings.agents]
        tools += [knowledge.as_tool()] if knowledge else []
        tools += [hand_to_person.TOOL] if settings.handoff else []
        names = [tool.spec.name for tool in tools]
        if twice := next((each for each in names if names.count(each) > 1), None):
            raise UserError(f"agents.{name}: two tools are named {twice}")
        sources: list[ToolSource] = [open_mcp(label, server, self._stack) for label, server in settings.mcp.items()]
        responder = self._responder(model) if model.is_named else None
        agent = ModelLoop(
            name,
            responder or BuiltinResponder(knowledge, self._notices),
            settings.instructions,
            Toolbox(tools, sources) if responder else Toolbox(),
            Summarizer(responder) if responder else None,
            settings.max_steps,
            settings.timeout,
            model.retries,
        )
        self._as_tools[name] = delegate.as_tool(agent, settings.description or settings.instructions[:500])
        return agent

    def _responder(self, settings: ModelSettings) -> ModelResponder:
        """Agents with the same model share its connections and its cap on concurrent calls."""
        for known, responder in self._responders:
            if known == settings:
                return responder
        model = open_model(settings, self._stack)
        if settings.daily_tokens:
            model = CappedModel(model, self._db, settings.daily_tokens)
        limits = Limits(settings.context_tokens, MAX_IMAGES if settings.vision else 0)
        # Settings that differ can fail apart, even for one model.
        twins = sum(known.name == settings.name for known, _ in self._responders)
        breaker = self._health.breaker(f"model {model.name}" + f" ({twins + 1})" * bool(twins))
        responder = ModelResponder(model, self._prompts, limits, breaker)
        self._responders.append((settings, responder))
        return responder


def _routing(agent: AgentSettings) -> Routing:
    max_messages = agent.max_messages_per_run if agent.accept_while_running else None
    return Routing(KeyTemplate(agent.session_key), max_messages)


def _knowledge_text(path: Path) -> str:
    try:
        return read_document(path, KNOWLEDGE_CHARS, max_pictures=0).text
    except MediaError as error:
        raise ValueError(str(error)) from None
