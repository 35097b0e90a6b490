"""What callers see of speech. It imports nothing heavy, so a server starts without the libraries."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

DEFAULT_MODEL = "small"
SIZES = (
    *("tiny", "tiny.en", "base", "base.en", "small", "small.en", "medium", "medium.en"),
    *("large-v2", "large-v3", "large-v3-turbo"),
)
ALIASES = {"large": "large-v3", "turbo": "large-v3-turbo"}
PARAKEET_LANGUAGES = frozenset(
    {
        *("bg", "cs", "da", "de", "el", "en", "es", "et", "fi", "fr", "hr", "hu", "it"),
        *("lt", "lv", "mt", "nl", "pl", "pt", "ro", "ru", "sk", "sl", "sv", "uk"),
    }
)


@dataclass(frozen=True)
class SpeechOptions:
    model: str = DEFAULT_MODEL  # Whisper's size, Hugging Face repository or a folder; or the service's model
    language: str | None = None  # detected for each note when not set
    device: str = "auto"  # auto, cpu or cuda
    vocabulary: tuple[str, ...] = ()  # names that the model should spell this way
    base_url: str | None = None  # selects a hosted OpenAI-compatible service
    api_key: str | None = field(default=None, repr=False)
    engine: Literal["auto", "parakeet", "whisper"] = "auto"


@dataclass(frozen=True)
class Transcript:
    text: str  # empty when nothing was heard
    language: str | None
    seconds: float
    doubtful: bool


class Transcriber(Protocol):
    """A bad file or setting raises `MediaError`, and a failing service `Outage`.

    Calls may overlap freely: the transcriber schedules them.
    """

    async def load(self) -> None:
        """Gets the model ready. Optional, and harmless to repeat."""

    async def transcribe(self, path: Path, likely: Sequence[str] = ()) -> Transcript:
        """`likely` names languages to lean towards when the sound leaves doubt. It may be wrong."""

    async def check(self) -> str:
        """Loads the model, or sends the service one real request. Returns what hears the notes."""

    async def close(self) -> None: ...
