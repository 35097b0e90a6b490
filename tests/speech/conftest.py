import asyncio

import pytest

from midrun.media.speech import SpeechOptions, open_transcriber
from tests.speech.sounds import public_clips, samples_of, write


def _loaded(options):
    transcriber = open_transcriber(options)
    asyncio.run(transcriber.load())
    yield transcriber
    asyncio.run(transcriber.close())


@pytest.fixture(scope="module")
def small():
    """Whisper alone, loaded once for a whole file of tests."""
    yield from _loaded(SpeechOptions(device="cpu", engine="whisper"))


@pytest.fixture(scope="module")
def default():
    yield from _loaded(SpeechOptions(device="cpu"))


@pytest.fixture
async def transcriber_with():
    opened = []

    def open_one(**options):
        engine = {"engine": "whisper"} if "model" in options else {}
        opened.append(open_transcriber(SpeechOptions(**engine | options)))
        return opened[-1]

    yield open_one
    for transcriber in opened:
        await transcriber.close()


@pytest.fixture
def sentence():
    """Eight seconds of English that end with "without telling us what he had been"."""
    return next(clip for clip in public_clips("librispeech") if clip.path.stem == "1688-142285-0006")


@pytest.fixture
def note(tmp_path, sentence):
    return write(tmp_path / "note.oga", samples_of(sentence))
