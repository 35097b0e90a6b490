"""Voice notes in, text out. `docs/speech.md` explains the method."""

from midrun.media.speech.interface import SpeechOptions, Transcriber, Transcript
from midrun.media.speech.transcriber import open_transcriber

__all__ = ["SpeechOptions", "Transcriber", "Transcript", "open_transcriber"]
