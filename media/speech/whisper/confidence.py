"""What the model made of a segment, and how far to believe it. The same on the CPU and the GPU."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from faster_whisper.transcribe import get_compression_ratio

from midrun.media.speech.languages import PRIOR_WEIGHT, codes_of
from midrun.media.speech.notes import NOTHING, Heard
from midrun.media.speech.segments import Voice

REPETITIVE = 2.4  # text that compresses this well is a loop
SURE_OF_LANGUAGE = 0.6
GUESSWORK = -1.0  # a score; below it the words are rarely the ones that were said
SHAKY = -0.5  # a score; below it a few of them are usually wrong
STYLE_ALLOWANCE = 1.5  # log probability that any text spends on capitals and punctuation


@dataclass(frozen=True)
class Decoded:
    text: str
    language: str
    language_chance: float
    score: float  # mean log probability of a token
    tokens: int
    no_speech_chance: float
    finished: bool = True
    stopped_at: float | None = None  # seconds into the sound, if the text ends with a timestamp
    promised_more: bool = False  # that timestamp opened another phrase

    @property
    def looped(self) -> bool:
        return not self.finished or get_compression_ratio(self.text) > REPETITIVE

    @property
    def unsure(self) -> bool:
        return self.looped or self.score < GUESSWORK or self.language_chance < SURE_OF_LANGUAGE


def likeliest_language(chances: Mapping[str, float], likely: Sequence[str]) -> tuple[str, float]:
    """The language and its chance, once the prior is counted."""
    favoured = codes_of(likely)
    weighted = {code: chance * (PRIOR_WEIGHT if code in favoured else 1) for code, chance in chances.items()}
    best = max(weighted, key=weighted.__getitem__)
    return best, weighted[best] / sum(weighted.values())


def judge(decoded: Decoded, voice: Voice) -> Heard:
    if _is_invented(decoded, voice):
        return NOTHING
    text = decoded.text if decoded.finished else re.sub(r"(.+?)\1{3,}", r"\1", decoded.text)
    shaky = decoded.score + STYLE_ALLOWANCE / (decoded.tokens + 1) < SHAKY
    return Heard(text, decoded.language, doubtful=decoded.unsure or shaky or not voice.clear)


def _is_invented(decoded: Decoded, voice: Voice) -> bool:
    """Whisper writes something for any sound. The less voice was detected, the surer it has to be."""
    if not voice.clear:
        return decoded.no_speech_chance > 0.25 or decoded.score < -0.8 or decoded.looped
    if voice.sure_seconds < 1:
        return decoded.no_speech_chance > 0.6 and (decoded.score < -0.7 or decoded.looped)
    return False
