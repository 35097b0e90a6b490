"""What the model made of a piece, and how far to believe it. The same on the CPU and the GPU."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from faster_whisper.transcribe import get_compression_ratio

from media.speech.notes import Heard

PRIOR_WEIGHT = 10  # settles a close call between languages, and cannot overturn a clear one
REPETITIVE = 2.4  # text that compresses this well is a loop
LOW_SCORE = -0.8
SURE_OF_LANGUAGE = 0.5


@dataclass(frozen=True)
class Reading:
    text: str
    language: str
    language_chance: float
    score: float  # mean log probability of a token
    no_speech_chance: float
    finished: bool = True

    @property
    def looped(self) -> bool:
        return not self.finished or get_compression_ratio(self.text) > REPETITIVE


def rank_languages(chances: Mapping[str, float], likely: Sequence[str]) -> list[tuple[str, float]]:
    """Languages and their chances once the prior is counted, best first."""
    favoured = {code.replace("_", "-").split("-")[0].lower() for code in likely}  # apps say "pt-BR"
    weighted = {code: chance * (PRIOR_WEIGHT if code in favoured else 1) for code, chance in chances.items()}
    total = sum(weighted.values())
    return sorted(((code, weight / total) for code, weight in weighted.items()), key=lambda pair: -pair[1])


def is_noise(no_speech_chance: float, clear_voice: bool) -> bool:
    return not clear_voice and no_speech_chance > 0.3


def judge(reading: Reading, clear_voice: bool) -> Heard:
    doubtful = reading.looped or reading.score < LOW_SCORE or reading.language_chance < SURE_OF_LANGUAGE
    if is_noise(reading.no_speech_chance, clear_voice) or (doubtful and not clear_voice):
        return Heard("", None, doubtful=False)
    return Heard(reading.text, reading.language, doubtful)
