"""Sound for the tests: made here, or read from the public clips beside the checkout."""

import json
import shutil
import subprocess
from pathlib import Path

import av
import numpy as np
import pytest
from faster_whisper import decode_audio

from midrun.media.speech.audio import RATE
from scripts.bench.speech_clips import Clip

CLIPS = Path(__file__).parents[3] / "shared/data/speech"


def public_clips(name):
    """The clips of the sets whose names start with `name`."""
    if not CLIPS.exists():
        pytest.skip(f"the public speech clips are not in {CLIPS}")
    rows = map(json.loads, (CLIPS / "manifest.jsonl").read_text(encoding="utf-8").splitlines())
    return [
        Clip(CLIPS / row["file"], row["text"], row["lang"], row["duration"])
        for row in rows
        if row["set"].startswith(name)
    ]


def samples_of(clip):
    return decode_audio(str(clip.path))


def say(text, folder, voice="en-us"):
    if not shutil.which("espeak-ng"):
        pytest.skip("espeak-ng is not installed")
    path = folder / "said.wav"
    subprocess.run(["espeak-ng", "-v", voice, "-s", "150", "-w", path, text], check=True)
    return decode_audio(str(path))


def tone(seconds):
    return (0.3 * np.sin(np.arange(int(seconds * RATE)) * 2 * np.pi * 440 / RATE)).astype(np.float32)


def quiet(seconds):
    return np.zeros(int(seconds * RATE), np.float32)


def write(path, samples, container="ogg", codec="libopus", rate=48_000, layout="mono", video=False):
    with av.open(str(path), "w", format=container) as output:
        pictures = output.add_stream("mpeg4", rate=5, width=32, height=32) if video else None
        if samples is not None:
            sound = output.add_stream(codec, rate=rate, layout=layout)
            frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), format="flt", layout="mono")
            frame.sample_rate, frame.pts = RATE, 0
            output.mux([*sound.encode(frame), *sound.encode(None)])
        if pictures:
            picture = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8), format="rgb24")
            output.mux([*pictures.encode(picture), *pictures.encode(None)])
    return path
