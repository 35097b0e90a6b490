"""The public speech clips, as the Ogg Opus notes that a messenger would deliver, and their scoring."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import av
import jiwer
import numpy as np
from faster_whisper import decode_audio
from num2words import CONVERTER_CLASSES, num2words
from numpy.typing import NDArray
from whisper_normalizer.english import EnglishTextNormalizer

RATE = 16_000
SOURCES = {"fleurs": "FLEURS", "librispeech": "LibriSpeech", "commonvoice": "Common Voice"}
LONG_NOTES = {"en": 280, "ru": 130, "es": 60, "fr": 60}  # seconds
normalize_english = EnglishTextNormalizer()


@dataclass(frozen=True)
class Clip:
    path: Path
    text: str
    language: str | None
    seconds: float
    source: str = ""


def read_clips(folder: Path, half: str) -> list[Clip]:
    """Every other speech clip of each set (`half` is tuning or held-out), and all clips without speech."""
    clips = []
    seen: Counter[str] = Counter()
    for line in (folder / "manifest.jsonl").read_text(encoding="utf-8").splitlines():
        row = json.loads(line)
        seen[row["set"]] += 1
        if not row["text"] or half == ("tuning" if seen[row["set"]] % 2 else "held-out"):
            source = SOURCES.get(row["set"].split("-")[0], row["set"])
            clips.append(Clip(folder / row["file"], row["text"], row["lang"], row["duration"], source))
    return clips


def write_opus(samples: NDArray[np.float32], path: Path) -> Path:
    with av.open(str(path), "w", format="ogg") as container:
        stream = container.add_stream("libopus", rate=48_000, layout="mono")
        stream.bit_rate = 32_000
        frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
        frame.sample_rate = RATE
        container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def as_note(clip: Clip, folder: Path) -> Clip:
    path = folder / f"{clip.path.parent.name}-{clip.path.stem}.ogg"
    return replace(clip, path=write_opus(decode_audio(str(clip.path)), path))


def under_noise(clip: Clip, noise: Clip, decibels: float, folder: Path) -> Clip:
    """The noise is repeated to the clip's length, and its mean power is `decibels` below the clip's."""
    speech = decode_audio(str(clip.path))
    added = np.resize(np.trim_zeros(decode_audio(str(noise.path))), len(speech))
    mixed = speech + added * speech.std() / added.std() / 10 ** (decibels / 20)
    path = folder / f"noisy-{clip.path.parent.name}-{clip.path.stem}.ogg"
    return replace(clip, path=write_opus((mixed / max(1, np.abs(mixed).max())).astype(np.float32), path))


def normalize(text: str, language: str | None) -> str:
    """Removes what is only spelling: case, punctuation, digits against words, ё against е."""
    if language == "en":
        return str(normalize_english(text))
    if language in CONVERTER_CLASSES:
        text = re.sub(r"\d{1,9}", lambda digits: f" {num2words(int(digits[0]), lang=language)} ", text)
    text = unicodedata.normalize("NFKC", text).lower().replace("ё", "е")
    return " ".join("".join(" " if unicodedata.category(c)[0] in "PS" else c for c in text).split())


def word_error_rate(clips: Sequence[Clip], texts: Sequence[str]) -> float:
    """In percent, over all the clips' words."""
    references = [normalize(clip.text, clip.language) for clip in clips]
    heard = [normalize(text, clip.language) for clip, text in zip(clips, texts, strict=True)]
    return 100 * float(jiwer.wer(references, heard))


def silence(folder: Path) -> Clip:
    return Clip(write_opus(np.zeros(5 * RATE, np.float32), folder / "silence.ogg"), "", None, 5)


def long_notes(clips: Sequence[Clip], folder: Path) -> list[Clip]:
    """Notes of one to five minutes, each made of clips in one language joined end to end."""
    notes = []
    for language, seconds in LONG_NOTES.items():
        parts: list[Clip] = []
        for clip in clips:
            if clip.language == language and sum(part.seconds for part in parts) < seconds:
                parts.append(clip)
        samples = np.concatenate([decode_audio(str(part.path)) for part in parts])
        path = write_opus(samples, folder / f"long-{language}.ogg")
        notes.append(Clip(path, " ".join(part.text for part in parts), language, len(samples) / RATE, "Joined clips"))
    return notes
