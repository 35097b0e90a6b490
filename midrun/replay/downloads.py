"""States all that a replay will download before any of it begins, and gets the embedded model ready."""

from contextlib import suppress

import filetype

from midrun.agent.models.local import weights
from midrun.common.trouble import Outage
from midrun.intake.recordings.values import RecordedChat, RecordingError
from midrun.media.speech import downloads as speech
from midrun.settings import Settings
from midrun.terminal import say, warn
from midrun.wiring import knowledge

CHATS_LOOKED_AT = 100
"""For voice notes. If the first comes later, the speech model states its size then."""


async def prepare(settings: Settings, chats: list[RecordedChat], *, embedded: bool, searches: bool) -> bool:
    """False, once it has said why, if the embedded model is wanted and cannot be had.

    `searches` says whether an agent with a knowledge folder will play. The other models are fetched at their first use.
    """
    try:
        if embedded:
            weights.require_room()
    except Outage as outage:
        return _go_without(outage)
    chosen = settings.speech
    hearing = 0 if chosen.base_url else speech.download_bytes(chosen.engine, chosen.model, chosen.language)
    sizes = {
        "the language model": weights.download_bytes() if embedded else 0,
        "speech": hearing if hearing and any(map(_has_sound, chats[:CHATS_LOOKED_AT])) else 0,
        "knowledge search": knowledge.download_bytes(settings.embeddings) if searches else 0,
    }
    if any(sizes.values()):
        total = sum(round(size / 1e9, 1) for size in sizes.values())
        parts = ", ".join(f"{size / 1e9:.1f} GB for {use}" for use, size in sizes.items() if size)
        say(f"This first run downloads {total:.1f} GB from Hugging Face: {parts}.", "bold")
        quicker = " For a quicker look, without the language model, add --no-model."
        say("If it is interrupted, the same command goes on from there." + quicker * bool(sizes["the language model"]))
    if embedded:
        from midrun.agent.models.local.model import loaded_engine  # slow to import

        try:
            await loaded_engine()
        except Outage as outage:
            return _go_without(outage)
    return True


def _go_without(outage: Outage) -> bool:
    warn(f"Going on without a language model, since {outage}.")
    return False


def _has_sound(chat: RecordedChat) -> bool:
    with suppress(RecordingError, OSError):  # It is reported when the conversation is played.
        paths = (line.file.path for line in chat.load() if line.file and line.file.path)
        return any(filetype.is_audio(path) or filetype.is_video(path) for path in paths)
    return False
