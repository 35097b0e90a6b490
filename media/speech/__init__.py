"""Voice notes in, text out. `docs/speech.md` explains the method."""

from media.speech.interface import SpeechOptions, Transcriber, Transcript
from media.speech.transcriber import open_transcriber

__all__ = ["SpeechOptions", "Transcriber", "Transcript", "open_transcriber"]
