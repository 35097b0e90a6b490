"""`midrun chat`: a terminal chat in which you can go on typing while the agent works."""

import asyncio
import io
import shlex
import sys
import uuid
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.patch_stdout import patch_stdout

from midrun.errors import UserError
from midrun.local_chat import LocalChat, open_local_chat
from midrun.settings import Settings
from midrun.terminal import event_table, out, say
from midrun.timeline import events

HELP = (
    "Type at any time. /file PATH [caption] attaches a file, /press N presses a button, /stop ends the run, "
    "/new starts afresh, /quit leaves."
)


async def chat(settings: Settings, agent: str | None, session: str | None, *, live_tools: bool) -> None:
    async with open_local_chat(
        settings, agent, "chat", session or uuid.uuid4().hex[:8], live_tools=live_tools
    ) as local_chat:
        say(HELP, "dim")
        if settings.uses_builtin_responder(local_chat.channel.agent):
            say("No model is named, so the built-in responder answers.", "dim")
        shown = {event.key for event in events(await local_chat.conversation())}
        watcher = asyncio.create_task(_watch(local_chat, shown), name="chat-output")
        try:
            async for line in _typed_lines() if sys.stdin.isatty() else _piped_lines():
                if line.strip() == "/quit":
                    break
                try:
                    await _send(local_chat, line.strip())
                except UserError as error:
                    say(str(error), "red")
            if not sys.stdin.isatty():
                await local_chat.idle()
        finally:
            watcher.cancel()
        await _show_news(local_chat, shown)


async def _typed_lines() -> AsyncIterator[str]:
    prompt: PromptSession[str] = PromptSession("> ", erase_when_done=True)
    with patch_stdout(raw=True), suppress(EOFError, KeyboardInterrupt):  # Output appears above the line being typed.
        while True:
            yield await prompt.prompt_async()


async def _piped_lines() -> AsyncIterator[str]:
    while line := await asyncio.to_thread(sys.stdin.buffer.readline):
        yield line.decode("utf-8-sig", errors="replace")


async def _send(local_chat: LocalChat, line: str) -> None:
    word, _, rest = line.partition(" ")
    if line in ("/stop", "/new"):
        await local_chat.send(command="stop" if line == "/stop" else "new")
    elif word == "/file":
        path, caption = _path_and_caption(rest.strip())
        await local_chat.send(caption, path)
    elif word == "/press":
        await local_chat.press(rest.strip())
    elif line == "/help":
        say(HELP, "dim")
    elif line:
        await local_chat.send(line)


def _path_and_caption(text: str) -> tuple[Path, str]:
    """A path with spaces can stand alone, or be quoted as a terminal quotes a dropped file."""
    rest = io.StringIO(text)
    words = shlex.shlex(rest, posix=True)
    words.whitespace_split, words.commenters = True, ""
    with suppress(OSError):
        if Path(text).expanduser().is_file():
            return Path(text).expanduser(), ""
    try:
        return Path(next(words)).expanduser(), rest.read().strip()
    except (ValueError, StopIteration):
        raise UserError("Write: /file PATH [caption]") from None


async def _watch(local_chat: LocalChat, shown: set[str]) -> None:
    with local_chat.pipeline.store.db.signals.watch("session", local_chat.session_id) as changed:
        while True:
            await _show_news(local_chat, shown)
            await changed.wait()
            changed.clear()


async def _show_news(local_chat: LocalChat, shown: set[str]) -> None:
    conversation = await local_chat.conversation()
    news = [event for event in events(conversation) if event.key not in shown]
    shown.update(event.key for event in news)
    if news:
        out.print(event_table(("", event) for event in news))
    for reply in conversation.replies:
        if any(event.key == f"reply {reply.id}" for event in news):
            for file in reply.body.files:
                say(f"{file.name} is at {local_chat.pipeline.store.files.local_path(file.identity)}", "dim")
