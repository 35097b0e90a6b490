"""The real pipeline in the test's own process, with gates where a test decides what happens when."""

import asyncio
import itertools
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path

import tomlkit

from midrun import Caller, wiring
from midrun.config import parse_settings
from midrun.intake.channel import Channel, Incoming
from midrun.intake.session_keys import Origin
from midrun.memory import history, inbox, sessions, views
from midrun.memory.database import until
from midrun.memory.values import Attachment, Content, Item, Message, Sender, SessionKey
from midrun.server.worker import QUEUES, perform_jobs

GATED_TOOLS = Path(__file__).with_name("gated_tools.py")
KEY = SessionKey("default", "live", "rig", "chat")


@dataclass
class ToolUse:
    """A running tool that waits for the test to finish it."""

    name: str
    order: str
    caller: Caller
    result: asyncio.Future = field(default_factory=asyncio.Future)

    def finish(self, text):
        self.result.set_result(text)


class RigChannel(Channel):
    """Its files stay pending until the test says what they hold."""

    def __init__(self, rig):
        super().__init__("rig", "default")
        self._rig = rig

    async def fetch(self, file, files):
        self._rig.fetches.append(file.source)
        self._rig.model.notify()
        return await asyncio.shield(self._rig.notes[file.source])


class Rig:
    current = None

    def __init__(self, folder, model, database_url=None):
        self.model = model
        self.tools = asyncio.Queue()
        self.tools_used = []
        self.on_tool = self.tools.put_nowait
        self.fetches = []
        self.names_model = True
        self._folder = folder
        self._database_url = database_url
        self._ids = itertools.count(1)
        self.notes = {}
        self._stack = None
        self.channel = RigChannel(self)
        Rig.current = self

    async def start(self, model=None, top=None, live_tools=False, serving=False, **agent):
        named = {"name": "fake", "base_url": self.model.base_url, "retries": 0} if self.names_model else {}
        settings = {
            "model": named | (model or {}),
            "agents": {"default": {"tools": [str(GATED_TOOLS)], **agent}},
        } | ({"database_url": self._database_url} if self._database_url else {})
        for name, value in (top or {}).items():
            settings[name] = settings.get(name, {}) | value if isinstance(value, dict) else value
        self.settings = parse_settings(tomlkit.dumps(settings), self._folder / "midrun.toml")
        self._options = {"live_tools": live_tools, "serving": serving}
        await self._open()
        return self

    async def stop(self):
        if self._stack:
            await self._stack.aclose()
        self._stack = None

    async def crash(self):
        """As after a kill, nothing that was in progress gets to write again. Then start anew."""

        async def dead(*arguments, **options):
            raise asyncio.CancelledError

        self.db.write = dead
        for use in self.tools_used:
            use.result.cancel()
        await self.stop()
        await self._open()

    async def restart(self):
        await self.stop()
        await self._open()

    async def send(self, text="", key=KEY, **fields):
        fields = {"id": str(next(self._ids)), "address": key.key, "sender": Sender("1", "Customer")} | fields
        origin = Origin(key.key, fields["sender"], mode=key.mode, session=key.key)
        [outcome] = await self.pipeline.accept(self.channel, [Incoming(origin, Item(text=text, **fields))])
        return outcome

    async def send_voice(self, **fields):
        """A voice note that stays pending until the returned function is given its transcript."""
        name = f"note-{len(self.notes)}"
        note = self.notes[name] = asyncio.Future()
        await self.send(file=Attachment(name, name, kind="voice"), **fields)
        return lambda text: note.set_result(Content("voice", text))

    async def send_file(self, path, text="", **fields):
        file = Attachment(await self.pipeline.reader.store(path), name=path.name)
        return await self.send(text, file=file, **fields)

    async def wait(self, look, key=KEY):
        """Until `look(tx, session_id)` finds something."""
        session_id = (await self.db.read(sessions.find, key)).id
        async with asyncio.timeout(60):
            return await until(self.db, "session", session_id, lambda tx: look(tx, session_id))

    async def idle(self, key=KEY):
        await self.wait(lambda tx, session_id: not sessions.is_busy(tx, session_id), key)
        return await self.conversation(key)

    async def ready(self, count):
        await self.wait(lambda tx, session_id: sum(bool(m.ready_at) for m in inbox.newest(tx, session_id, 99)) >= count)

    async def conversation(self, key=KEY):
        return await self.db.read(views.conversation, (await self.db.read(sessions.find, key)).id)

    async def replies(self, key=KEY):
        return [reply.body.text for reply in (await self.idle(key)).replies]

    async def runs(self, key=KEY):
        return [view.record(key.key) for view in (await self.idle(key)).runs]

    async def history(self, key=KEY):
        session = await self.db.read(sessions.find, key)
        return [entry.value for entry in await self.db.read(history.entries, session.id)]

    async def heard(self, key=KEY):
        return [value.words for value in await self.history(key) if isinstance(value, Message)]

    async def turn(self, text, answer="Fine.", key=KEY):
        await self.send(text, key)
        call = await self.model.next_call()
        call.answer(answer)
        await self.idle(key)
        return call

    async def use_tool(self, name, order, caller):
        self.tools_used.append(use := ToolUse(name, order, caller))
        self.on_tool(use)
        return await use.result

    async def _open(self):
        self._stack = stack = AsyncExitStack()
        self.store = await stack.enter_async_context(wiring.open_store(self.settings))
        self.db = self.store.db
        opening = wiring.open_pipeline(self.settings, self.store, [self.channel], **self._options)
        self.pipeline = await stack.enter_async_context(opening)
        working = asyncio.create_task(perform_jobs(self.settings, self.pipeline, QUEUES))
        stack.push_async_callback(asyncio.wait, [working])
        stack.callback(working.cancel)
