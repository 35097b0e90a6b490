"""Builds the pipeline that the settings describe."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from agent import delegate, handoff
from agent.agents import Agent
from agent.knowledge import Knowledge
from agent.models.asking import ModelResponder
from agent.models.base import Model
from agent.models.builtin import BuiltinResponder
from agent.models.capped import CappedModel
from agent.notices import Notices
from agent.prompts import Limits, Prompts
from agent.router import Policy
from agent.runner import Runner
from agent.summary import Summarizer
from agent.tools import Tool, Toolbox, ToolSource
from intake.keys import KeyTemplate
from intake.normalize import Normalizer
from intake.pipeline import Pipeline, Routing
from intake.reading import Reader
from media.documents import read_document
from media.errors import MediaError
from media.speech import SpeechOptions, open_transcriber
from memory.database import Database
from memory.files import Files
from memory.sqlite import SqliteDatabase
from memory.store import DATABASE_FILE, Store
from midrun.errors import UserError
from midrun.settings import OPENAI_URL, AgentSettings, McpSettings, ModelSettings, Settings, revealed
from midrun.toolfiles import load_tools

if TYPE_CHECKING:
    from agent.mcp_tools import McpServer

KNOWLEDGE_CHARS = 5_000_000
UNREAD_PER_SENDER = 10_000


@asynccontextmanager
async def open_store(settings: Settings) -> AsyncIterator[Store]:
    """The live store."""
    if url := revealed(settings.database_url):
        require_postgres()
        from memory.postgres.store import open_postgres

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
async def open_reader(settings: Settings, files: Files, db: Database | None = None) -> AsyncIterator[Reader]:
    """Without the live database, transcripts are kept in a cache of their own."""
    speech = settings.speech
    options = SpeechOptions(
        speech.model,
        speech.language,
        speech.device,
        tuple(speech.vocabulary),
        speech.base_url,
        revealed(speech.api_key),
    )
    async with AsyncExitStack() as stack:

        @cache
        def own_cache() -> Database:
            opened = SqliteDatabase(settings.data_dir / "cache" / DATABASE_FILE)
            stack.push_async_callback(opened.close)
            return opened

        try:
            reader = Reader(files, (lambda: db) if db else own_cache, open_transcriber(options), options)
        except MediaError as error:
            raise UserError(f"speech: {error}") from None
        try:
            yield reader
        finally:
            await reader.close()


@asynccontextmanager
async def open_pipeline(
    settings: Settings, store: Store, *, serving: bool = False, live_tools: bool = False
) -> AsyncIterator[Pipeline]:
    """A pipeline that is `serving` keeps its transcripts in the store, and reads images in the background."""
    async with AsyncExitStack() as stack:
        reader = await stack.enter_async_context(open_reader(settings, store.files, store.db if serving else None))
        seeing = {name: sees(settings, name) for name in settings.agents}
        normalizer = Normalizer(store.db, reader, seeing, settings.normalize_timeout, background_ocr=serving)
        notices = Notices(settings.notices)
        builder = _AgentBuilder(settings, store.db, Prompts(store.files, normalizer.read_images), notices, stack)
        agents = {name: replace(builder.build(name), live_tools=live_tools) for name in settings.agents_in_order}
        routings = {name: _routing(agent) for name, agent in settings.agents.items()}
        yield Pipeline(store, routings, reader, normalizer, Runner(store.db, agents, notices), notices)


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
    from agent.models.chat import ChatModel
    from agent.models.endpoint import Endpoint, EndpointOptions
    from agent.models.responses import ResponsesModel

    endpoint = Endpoint(
        EndpointOptions(
            settings.name or "default",  # A server that holds one model does not care for its name.
            settings.base_url or OPENAI_URL,
            revealed(settings.api_key),
            settings.timeout,
            settings.retries,
            settings.max_concurrent,
            settings.options,
        )
    )
    stack.push_async_callback(endpoint.close)
    return ChatModel(endpoint) if settings.api == "chat" else ResponsesModel(endpoint)


def open_mcp(name: str, settings: McpSettings, stack: AsyncExitStack) -> "McpServer":
    from agent.mcp_tools import McpOptions, McpServer  # The SDK is slow to import, and most agents need none.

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
        self, settings: Settings, db: Database, prompts: Prompts, notices: Notices, stack: AsyncExitStack
    ) -> None:
        self._settings = settings
        self._db = db
        self._prompts = prompts
        self._notices = notices
        self._stack = stack
        self._load_tools: Callable[[Path], list[Tool]] = cache(load_tools)
        self._responders: list[tuple[ModelSettings, ModelResponder]] = []
        self._as_tools: dict[str, Tool] = {}

    def build(self, name: str) -> Agent:
        """The agents that this one uses as tools must have been built."""
        settings, model = self._settings.agents[name], self._settings.model_of(name)
        knowledge = open_knowledge(name, settings.knowledge) if settings.knowledge else None
        tools = [tool for path in settings.tools for tool in self._load_tools(path)]
        tools += [self._as_tools[other] for other in settings.agents]
        tools += [knowledge.as_tool()] if knowledge else []
        tools += [handoff.TOOL] if settings.handoff else []
        names = [tool.spec.name for tool in tools]
        if twice := next((each for each in names if names.count(each) > 1), None):
            raise UserError(f"agents.{name}: two tools are named {twice}")
        sources: list[ToolSource] = [open_mcp(label, server, self._stack) for label, server in settings.mcp.items()]
        responder = self._responder(model) if model.is_named else None
        agent = Agent(
            name,
            responder or BuiltinResponder(knowledge, self._notices),
            settings.instructions,
            Toolbox(tools, sources) if responder else Toolbox(),
            Summarizer(responder) if responder else None,
            settings.max_steps,
            settings.timeout,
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
        responder = ModelResponder(model, self._prompts, Limits(settings.context_tokens, settings.vision))
        self._responders.append((settings, responder))
        return responder


def _routing(agent: AgentSettings) -> Routing:
    max_messages = agent.max_messages_per_run if agent.accept_while_running else None
    return Routing(Policy(max_messages, UNREAD_PER_SENDER), KeyTemplate(agent.session_key))


def _knowledge_text(path: Path) -> str:
    try:
        return read_document(path, KNOWLEDGE_CHARS).text
    except MediaError as error:
        raise ValueError(str(error)) from None
