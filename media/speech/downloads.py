"""How much the engine that hears first has yet to download. Cheap to import, so it looks only at folders' names."""

from midrun.common.model_cache import cache_folder
from midrun.media.speech.interface import ALIASES, PARAKEET_LANGUAGES

PARAKEET_BYTES = 2_510_000_000
WHISPER_GIGABYTES = {"tiny": 0.15, "base": 0.3, "small": 1, "medium": 3, "large-v3-turbo": 1.6}


def download_bytes(engine: str, model: str, language: str | None) -> int:
    """0 also where the size is not known."""
    if engine != "whisper" and language in (None, *PARAKEET_LANGUAGES):
        return 0 if any(cache_folder("speech").glob("nvidia--parakeet-*[0-9]")) else PARAKEET_BYTES
    size = ALIASES.get(model, model)
    is_kept = cache_folder(f"speech/openai--whisper-{size}").exists()
    return 0 if is_kept else int(WHISPER_GIGABYTES.get(size.removesuffix(".en"), 0) * 1e9)
