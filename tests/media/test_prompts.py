"""Whatever a file shows reaches the model, with vision or without, or the model is told what is missing."""

import shutil

import pytest

from midrun.media import child, tesseract
from midrun.media.speech import audio
from midrun.pages.bubbles import in_brief
from tests.fakes.model import echo
from tests.media.helpers import CASES, SAMPLES, page_of, video_bytes

# The file, what every model reads, and what one without vision reads in place of the one picture.
FILES = [
    ("scan_with_footer.pdf", "Electronically signed", "INVOICE 8830"),
    ("text_and_screenshot.docx", "This is what I see:\n[picture 1]", "E-4417"),
    ("order.eml", "Subject: Заказ подтверждён\n\nВаш заказ 5521 подтверждён", "E-4417"),
    ("order.xlsx", "| Sencha TS-104 | 12 |", ""),
    ("cp1250.csv", "Łódź", ""),
    ("gbk.csv", "北京市朝阳区", ""),
    ("return_label.png", "QR Code: https://shop.example/returns/RT-5521", "Your return label"),
]
LID = [page_of(["The lid", "", ""], width=320, margin=15)] * 10


@pytest.fixture
def prompt_for(rig, model):
    async def send(path, caption="", vision=True):
        model.script = echo
        await rig.start(model={"vision": vision})
        await rig.send_file(path, caption)
        await rig.idle()
        return model.calls[-1]

    return send


@pytest.mark.parametrize(("name", "text", "in_picture"), FILES, ids=[each[0] for each in FILES])
async def test_with_vision(prompt_for, name, text, in_picture):
    call = await prompt_for(CASES / name)
    assert text in call.last
    assert len(call.images) == bool(in_picture)


@pytest.mark.models
@pytest.mark.parametrize(("name", "text", "in_picture"), FILES, ids=[each[0] for each in FILES])
async def test_without_vision(prompt_for, name, text, in_picture):
    call = await prompt_for(CASES / name, vision=False)
    assert (text in call.last, in_picture in call.last, call.images) == (True, True, [])


@pytest.mark.models
@pytest.mark.skipif(not tesseract.languages(), reason="Tesseract with Russian is not installed")
async def test_an_unread_line_is_named_and_read_once_tesseract_is_there(prompt_for, rig, model, tmp_path, request):
    program = shutil.which("tesseract")
    request.getfixturevalue("without_tesseract")
    call = await prompt_for(CASES / "receipt_one_russian_line.png", vision=False)
    assert "part could not be read" in call.last and "[unread text]\nTotal 41.20 USD" in call.last

    (tmp_path / "tesseract").symlink_to(program)
    tesseract.languages.cache_clear()
    await rig.restart()
    await rig.send("So what happened?")
    await rig.idle()
    assert "Its text reads:]\nPayment receipt" in model.calls[-1].text and "Платёж отклонён" in model.calls[-1].text
    assert "Платёж отклонён" in (await rig.heard())[0]


async def test_a_silent_video_gives_its_frames(prompt_for, stored, rig):
    call = await prompt_for(stored(video_bytes(LID)), "the lid leaks")
    assert call.last.startswith("Customer: the lid leaks\n[Video of 2 s; it has no sound; still frames were taken at")
    assert len(call.images) == 1
    assert in_brief((await rig.conversation()).messages[0]) == "Video: the lid leaks"


@pytest.mark.models
@pytest.mark.parametrize("vision", [True, False])
async def test_a_video_with_sound_gives_its_frames_and_its_transcript(prompt_for, stored, vision):
    call = await prompt_for(stored(video_bytes(LID, sound=SAMPLES / "returns.ogg")), vision=vision)
    assert "return" in call.last.partition("[Its sound, transcribed]")[2]
    assert (len(call.images), "The lid" in call.last) == (vision, not vision)


@pytest.mark.models
@pytest.mark.parametrize(
    ("module", "limit", "missing", "pictures"),
    [(audio, "MAX_MINUTES", "sound", 1), (child, "MAX_WAIT_SECONDS", "picture", 0)],
)
async def test_half_a_video_is_still_given(prompt_for, stored, monkeypatch, module, limit, missing, pictures):
    monkeypatch.setattr(module, limit, 0)
    call = await prompt_for(stored(video_bytes(LID, sound=SAMPLES / "returns.ogg")))
    assert f"its {missing} could not be read: the " in call.last
    assert (len(call.images), "transcribed" in call.last) == (pictures, not pictures)
