"""Whisper on real sound."""

import asyncio
import threading
from concurrent.futures import CancelledError
from dataclasses import replace

import numpy as np
import pytest
from faster_whisper.feature_extractor import FeatureExtractor

from midrun.media.speech import SpeechOptions, audio
from midrun.media.speech.audio import RATE
from midrun.media.speech.segments import cut
from midrun.media.speech.whisper import cpu
from midrun.media.speech.whisper.confidence import Decoded, judge, likeliest_language
from midrun.media.speech.whisper.encoder_input import POSITIONS, fit_window, spectrogram
from midrun.media.speech.whisper.models import ctranslate2_model
from scripts.bench.speech_clips import normalize, word_error_rate
from tests.speech.long_note import errors_in_a_long_note_that_is_passed
from tests.speech.sounds import public_clips, quiet, samples_of, say, tone, write

pytestmark = pytest.mark.models

ENDING = "without telling us what he had been"


def russian(text):
    return next(clip for clip in public_clips("commonvoice-ru") if clip.text.startswith(text))


def first_voice(path):
    return next(cut(audio.decode(path), 28)).voice


async def test_a_note_is_heard_to_its_last_word(small, note, sentence):
    transcript = await small.transcribe(note)
    assert word_error_rate([sentence], [transcript.text]) == 0
    assert (transcript.language, transcript.doubtful) == ("en", False)
    assert transcript.seconds == pytest.approx(sentence.seconds, abs=0.05)


@pytest.mark.parametrize("likely", [(), ("en-GB",), ("klingon", "")])
async def test_a_short_russian_note_is_not_translated(small, tmp_path, likely):
    transcript = await small.transcribe(write(tmp_path / "note", samples_of(russian("Я уже обо"))), likely)
    assert transcript.language == "ru"
    assert normalize(transcript.text, "ru").startswith("я уже обо всем")


def test_a_prior_settles_only_a_close_call():
    assert likeliest_language({"pl": 0.6, "ru": 0.3}, ["ru-RU"])[0] == "ru"
    assert likeliest_language({"pl": 0.98, "ru": 0.01}, ["ru"])[0] == "pl"


@pytest.mark.parametrize(
    ("said", "expected"),
    [("Yes.", "yes"), ("No.", "no"), ("Sorry, the order number is 4 8 2 1 7 7.", "ordernumberis482177")],
)
async def test_single_words_and_digits(small, tmp_path, said, expected):
    transcript = await small.transcribe(write(tmp_path / "note", say(said, tmp_path)))
    assert "".join(filter(str.isalnum, transcript.text.lower())).endswith(expected)


@pytest.mark.parametrize(("gain", "noise"), [(0.01, 0), (1, 0.3)], ids=["quiet", "noisy"])
async def test_poor_recordings(small, sentence, tmp_path, gain, noise):
    samples = samples_of(sentence) * gain
    samples += np.random.default_rng(0).normal(0, noise * samples.std(), len(samples))
    assert ENDING in (await small.transcribe(write(tmp_path / "note", samples))).text


async def test_silence_and_noise_give_nothing(small, tmp_path):
    hiss = np.random.default_rng(0).normal(0, 0.1, 4 * RATE)
    for samples in (quiet(0.01), quiet(40), tone(3), hiss):
        transcript = await small.transcribe(write(tmp_path / "note", samples))
        assert (transcript.text, transcript.language, transcript.doubtful) == ("", None, False)


async def test_no_clip_without_speech_gives_text(small):
    clips = public_clips("nonspeech")
    transcripts = await asyncio.gather(*(small.transcribe(clip.path) for clip in clips))
    assert [transcript.text for transcript in transcripts] == [""] * 36


async def test_speech_played_backwards_is_doubtful(small, sentence, tmp_path):
    transcript = await small.transcribe(write(tmp_path / "note", samples_of(sentence)[3 * RATE :: -1]))
    assert transcript.doubtful


async def test_a_long_note_is_whole_and_a_short_one_passes_it(small, note, tmp_path):
    assert await errors_in_a_long_note_that_is_passed(small, note, tmp_path) < 8


async def test_vocabulary_decides_a_spelling(transcriber_with, note):
    transcript = await transcriber_with(model="small", vocabulary=("Mr. Hayle", "Milton"), language="en").transcribe(
        note
    )
    assert "Hayle" in transcript.text
    assert ENDING in transcript.text


async def test_a_piece_that_runs_out_of_tokens_is_heard_in_halves(transcriber_with, tmp_path, monkeypatch):
    clip = public_clips("librispeech")[0]
    monkeypatch.setattr(cpu, "MAX_TOKENS", 36)
    text = (await transcriber_with(model="tiny").transcribe(clip.path)).text.lower()
    assert "in all our blood" in text
    assert "too much" in text


@pytest.mark.parametrize(("early", "promised_more"), [(4, False), (1.2, True), (0.8, False)])
async def test_text_that_stops_early_is_resumed_but_a_rounded_timestamp_is_not(
    transcriber_with, note, monkeypatch, early, promised_more
):
    read, heard = cpu.CpuWhisper.read, []

    def stop_early(whisper, voice, *arguments):
        heard.append(voice.seconds)
        reading = read(whisper, voice, *arguments)
        if len(heard) > 1:
            return reading
        return replace(reading, text="First.", stopped_at=voice.seconds - early, promised_more=promised_more)

    monkeypatch.setattr(cpu.CpuWhisper, "read", stop_early)
    text = (await transcriber_with(model="tiny").transcribe(note)).text
    assert text.startswith("First.")
    assert ("been" in text) == (len(heard) == 2) == (early > 1)


def test_a_loop_is_cut_short_and_marked(note):
    reading = Decoded("Call me " + "back and " * 40, "en", 1, -0.1, 82, 0, finished=False)
    heard = judge(reading, first_voice(note))
    assert (heard.text.count("back"), heard.doubtful) == (1, True)


def test_a_cancelled_note_is_not_decoded(note):
    stop = threading.Event()
    stop.set()
    with pytest.raises(CancelledError):
        cpu.CpuWhisper(ctranslate2_model("tiny"), SpeechOptions()).read(first_voice(note), (), (), stop)


@pytest.mark.parametrize("seconds", [0.05, 5, 28])
def test_the_window_stands_for_all_thirty_seconds(seconds):
    extractor = FeatureExtractor()
    samples = np.random.default_rng(0).normal(0, 0.1, int(seconds * RATE)).astype(np.float32)
    features = spectrogram(samples, extractor)
    np.testing.assert_allclose(features[:, :-1], extractor(samples)[:, :-1], atol=1e-4)
    window = fit_window(features)
    assert np.exp(window["audio_bias"]).sum() == pytest.approx(POSITIONS)
    assert len(window["positions"]) <= 50 * seconds + 160


async def test_a_close_call_gets_a_second_hearing_from_faster_whisper(small, note, monkeypatch):
    monkeypatch.setattr(cpu.CpuWhisper, "_choose_language", lambda *_: ("cy", 0.3))
    transcript = await small.transcribe(note)
    assert (transcript.language, transcript.doubtful) == ("en", False)
    assert ENDING in transcript.text
