"""Writing as a customer, in the website chat or the playground."""

import wave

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
