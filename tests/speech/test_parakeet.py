"""The default engine: Parakeet, with Whisper behind it."""

import asyncio
import threading
from concurrent.futures import CancelledError
from pathlib import Path

import numpy as np
import pytest

from midrun.media.errors import MediaError
from midrun.media.speech import audio, local
from midrun.media.speech.audio import RATE
from midrun.media.speech.parakeet.features import spectrogram
from midrun.media.speech.parakeet.network import Parakeet, converted_model
from midrun.media.speech.whisper.engine import WhisperEngine
from tests.speech.long_note import errors_in_a_long_note_that_is_passed
from tests.speech.sounds import public_clips, quiet, samples_of, tone, write

pytestmark = pytest.mark.models

HERE = Path(__file__).parent
SAMPLES = HERE.parents[1] / "samples/conversations"


@pytest.fixture
def asked(monkeypatch):
    """The engines that were put to work."""
    names, encode, hear = [], Parakeet.encode, WhisperEngine.hear
    monkeypatch.setattr(Parakeet, "encode", lambda *arguments: names.append("parakeet") or encode(*arguments))
    monkeypatch.setattr(WhisperEngine, "hear", lambda *arguments: names.append("whisper") or hear(*arguments))
    return names


def test_the_graphs_agree_with_the_reference_and_stop_when_cancelled():
    """`scripts/make_parakeet_reference.py` wrote the reference, in full precision."""
    reference = np.load(HERE / "parakeet_reference.npz")
    samples = np.frombuffer(b"".join(audio.decode(SAMPLES / "correction.ogg")), np.int16) / np.float32(32768)
    np.testing.assert_allclose(spectrogram(samples)[::8], reference["features"], atol=0.01)
    parakeet, stop = Parakeet(converted_model()), threading.Event()
    frames = parakeet.encode(samples)
    expected = reference["frames"][: len(frames)].astype(np.float32)
    assert len(frames) == 59
    assert np.median(np.linalg.norm(frames - expected, axis=1) / np.linalg.norm(expected, axis=1)) < 0.15
    assert "".join(token.text for token in parakeet.decode(frames, stop)).startswith(" Sorry, wrong number, I meant")
    stop.set()
    with pytest.raises(CancelledError):
        list(parakeet.decode(frames, stop))


@pytest.mark.parametrize(
    ("name", "language", "ending"),
    [
        ("correction", "en", "order 1057, not that one."),
        ("correction-ru", "ru", "заказ 2048."),
        ("dont-cancel", "en", "don't cancel it."),
        ("returns", "en", "return an item?"),
    ],
)
async def test_a_clear_note_needs_only_parakeet(default, asked, name, language, ending):
    transcript = await default.transcribe(SAMPLES / f"{name}.ogg")
    assert transcript.text.endswith(ending)
    assert (transcript.language, transcript.doubtful, asked) == (language, False, ["parakeet"])


async def test_both_languages_of_a_note_are_kept(default):
    text = (await default.transcribe(HERE / "es_then_en.ogg")).text
    assert "cancelar" in text
    assert "refund" in text


async def test_a_run_of_zeros_is_marked(default):
    transcript = await default.transcribe(HERE / "40000017.ogg")
    assert "4000" in transcript.text
    assert transcript.doubtful


@pytest.mark.parametrize("language", ["tr", "ar", "fa", "hi", "id"])
@pytest.mark.parametrize("likely", [[], ["en"]])
async def test_other_languages_go_to_whisper(default, small, asked, language, likely):
    for clip in public_clips(f"commonvoice-{language}"):
        heard, alone = [await each.transcribe(clip.path, likely) for each in (default, small)]
        assert (heard.text, heard.language) == (alone.text, alone.language)


async def test_a_known_turkish_speaker_skips_parakeet(default, asked):
    transcript = await default.transcribe(public_clips("commonvoice-tr")[0].path, ["tr-TR"])
    assert (transcript.language, asked) == ("tr", ["whisper"])


async def test_silence_and_noise_give_nothing(default, tmp_path):
    hiss = np.random.default_rng(0).normal(0, 0.1, 4 * RATE)
    for samples in (quiet(0.01), quiet(40), tone(3), hiss):
        assert (await default.transcribe(write(tmp_path / "note", samples))).text == ""
    transcripts = await asyncio.gather(*(default.transcribe(clip.path) for clip in public_clips("nonspeech")))
    assert [transcript.text for transcript in transcripts] == [""] * 36


async def test_speech_played_backwards_is_doubtful(default, sentence, tmp_path):
    assert (await default.transcribe(write(tmp_path / "note", samples_of(sentence)[3 * RATE :: -1]))).doubtful


async def test_a_long_note_is_whole_and_a_short_one_passes_it(default, note, tmp_path):
    assert await errors_in_a_long_note_that_is_passed(default, note, tmp_path) < 5


async def test_vocabulary_decides_a_spelling(transcriber_with, note):
    assert "Hayle," in (await transcriber_with(vocabulary=("Hayle", "Milton")).transcribe(note)).text


async def test_without_room_for_parakeet_whisper_hears_and_that_is_said_once(transcriber_with, monkeypatch, caplog):
    monkeypatch.setattr(local, "spare_bytes", lambda: 600_000_000)
    transcriber = transcriber_with()
    for _ in range(2):
        assert "cancel" in (await transcriber.transcribe(SAMPLES / "dont-cancel.ogg")).text
    assert caplog.text.count("Whisper hears every note: it needs 1 GB of memory, and 0.6 GB are free") == 1
    with pytest.raises(MediaError, match="Parakeet cannot be used"):
        await transcriber_with(engine="parakeet").load()


async def test_a_failed_download_leaves_whisper(transcriber_with, monkeypatch, caplog):
    def fail():
        raise MediaError("could not be downloaded")

    monkeypatch.setattr(local, "converted_model", fail)
    assert await transcriber_with().check() == "Whisper small"
    assert "could not be downloaded" in caplog.text
