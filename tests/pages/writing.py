"""Writing as a customer, in the website chat or the playground."""

import asyncio
import socket
import wave
from contextlib import asynccontextmanager

import uvicorn
from fastapi import FastAPI

from midrun.media.speech.audio import RATE, decode
from tests.processes import MEDIA

PICTURE = (MEDIA / "order-1042.png").read_bytes()

_GIVE = """(target, [how, name, bytes, times]) => {
    const data = new DataTransfer();
    data.items.add(new File(Array(times).fill(new Uint8Array(bytes)), name, {type: "image/png"}));
    const options = {dataTransfer: data, clipboardData: data, bubbles: true, composed: true, cancelable: true};
    target.dispatchEvent(how == "drop" ? new DragEvent(how, options) : new ClipboardEvent(how, options));
}"""


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def write(page, text):
    await page.get_by_role("textbox").fill(text)
    await page.keyboard.press("Enter")


async def give_file(target, how, name, data, times=1):
    """`how` is "drop" or "paste"."""
    await target.evaluate(_GIVE, [how, name, list(data), times])


def speaking_microphone(folder):
    """Chromium's flags for a microphone that asks about returns."""
    path = folder / "microphone.wav"
    with wave.open(str(path), "wb") as sound:
        sound.setparams((1, 2, RATE, 0, "NONE", ""))
        sound.writeframes(b"".join(decode(MEDIA / "returns.ogg")))
    return [f"--use-file-for-fake-audio-capture={path}"]


@asynccontextmanager
async def mounted_at(prefix, bot):
    """Serves a user's own program with midrun inside it, and gives midrun's address."""
    api = FastAPI()
    api.mount(prefix, bot.asgi)
    server = uvicorn.Server(uvicorn.Config(api, log_config=None, timeout_graceful_shutdown=0.1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with bot:
            serving = asyncio.create_task(server.serve([listener]))
            yield f"http://127.0.0.1:{listener.getsockname()[1]}{prefix}"
            server.should_exit = True
            await serving
