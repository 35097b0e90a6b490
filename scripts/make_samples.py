"""Generate the synthetic voice notes and screenshots in samples/conversations/.

The files are committed, so this is needed only to change them. Its tools are not dependencies of midrun:

    pip install piper-tts                         # English, with a public-domain voice
    apt-get install festvox-ru fonts-dejavu-core  # Russian, and the screenshots' font
    ORT_DISABLE_TELEMETRY=1 python scripts/make_samples.py

Piper speaks a little differently each time, so check new notes with `midrun normalize`.
"""

import io
import subprocess
import tempfile
import wave
from dataclasses import dataclass
from pathlib import Path

import av
from huggingface_hub import hf_hub_download
from PIL import Image, ImageDraw, ImageFont
from piper import PiperVoice

FOLDER = Path(__file__).parents[1] / "samples" / "conversations"
PIPER_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
GREEN, INK, GREY, PAPER = "#2f5d50", "#1f2624", "#66706c", "#f4f1ea"

# Numbers are spelled out, to be said as a person would say them.
ENGLISH_NOTES = {
    "correction.ogg": "Sorry, wrong number. I meant order ten fifty-seven, not that one.",
    "returns.ogg": "How long do I have to return an item?",
    "dont-cancel.ogg": "No, wait, don't cancel it.",
}
RUSSIAN_NOTES = {
    "correction-ru.ogg": "Извините, ошиблась. Мне нужен заказ две тысячи сорок восемь.",
    "delivery-ru.ogg": "Сколько стоит доставка?",
}


@dataclass(frozen=True)
class OrderPage:
    title: str
    item: str
    rows: dict[str, str]
    button: str


ORDER_PAGES = {
    "order-1042.png": OrderPage(
        "Order 1042", "Glass teapot", {"Status": "Shipped", "Quantity": "1"}, "Contact support"
    ),
    "order-2031-ru.png": OrderPage(
        "Заказ 2031", "Чайный набор", {"Статус": "Доставлен", "Количество": "1"}, "Написать в поддержку"
    ),
}


def speak_english(voice: PiperVoice, text: str) -> bytes:
    sound = io.BytesIO()
    with wave.open(sound, "wb") as wav:
        voice.synthesize_wav(text, wav)
    return sound.getvalue()


def speak_russian(text: str) -> bytes:
    """Uses Festival, because Whisper cannot make out espeak-ng's Russian."""
    with tempfile.TemporaryDirectory() as scratch:
        wav = Path(scratch, "note.wav")
        command = ["text2wave", "-eval", "(voice_msu_ru_nsh_clunits)", "-o", str(wav)]
        subprocess.run(command, input=text.encode(), check=True)
        return wav.read_bytes()


def save_voice_note(wav: bytes, path: Path) -> None:
    """Save as a messenger does: mono Opus in Ogg."""
    with av.open(io.BytesIO(wav), "r") as source, av.open(path, "w", format="ogg") as note:
        stream = note.add_stream("libopus", rate=48_000, layout="mono")
        stream.bit_rate = 32_000
        for frame in source.decode(audio=0):
            note.mux(stream.encode(frame))
        note.mux(stream.encode(None))


def draw_order_page(page: OrderPage) -> Image.Image:
    image = Image.new("RGB", (720, 1280), PAPER)
    draw = ImageDraw.Draw(image)

    def write(x: int, y: int, text: str, size: int, color: str, anchor: str = "lm", bold: bool = False) -> None:
        font = ImageFont.truetype("DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf", size)
        draw.text((x, y), text, color, font, anchor)

    draw.rectangle((0, 0, 720, 170), GREEN)
    write(40, 34, "10:24", 24, "white")
    draw.rounded_rectangle((636, 24, 680, 44), 5, "white")
    write(40, 116, "Juniper & Kettle", 38, "white", bold=True)
    write(40, 250, page.title, 48, INK, bold=True)

    draw.rounded_rectangle((32, 320, 688, 740), 24, "white")
    draw.rounded_rectangle((64, 352, 224, 512), 16, PAPER)
    draw.ellipse((166, 414, 208, 462), outline=GREEN, width=7)  # a teapot: handle, spout, body, knob
    draw.polygon([(76, 412), (112, 434), (108, 464)], GREEN)
    draw.ellipse((98, 400, 186, 480), GREEN)
    draw.ellipse((133, 386, 151, 404), GREEN)
    write(256, 432, page.item, 38, INK)
    for index, (label, value) in enumerate(page.rows.items()):
        y = 592 + 92 * index
        draw.line((64, y - 46, 656, y - 46), PAPER, 2)
        write(64, y, label, 30, GREY)
        write(656, y, value, 30, GREEN, anchor="rm", bold=True)

    draw.rounded_rectangle((32, 1110, 688, 1206), 48, GREEN)
    write(360, 1158, page.button, 32, "white", anchor="mm")
    draw.rounded_rectangle((260, 1252, 460, 1260), 4, GREY)
    return image


def main() -> None:
    for name, page in ORDER_PAGES.items():
        draw_order_page(page).save(FOLDER / name, optimize=True)
    voice = PiperVoice.load(
        hf_hub_download("rhasspy/piper-voices", PIPER_VOICE),
        hf_hub_download("rhasspy/piper-voices", f"{PIPER_VOICE}.json"),
    )
    for name, text in ENGLISH_NOTES.items():
        save_voice_note(speak_english(voice, text), FOLDER / name)
    for name, text in RUSSIAN_NOTES.items():
        save_voice_note(speak_russian(text), FOLDER / name)


if __name__ == "__main__":
    main()
