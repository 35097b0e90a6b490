"""The embedded model's files: what they cost, and how they get here. Cheap to import."""

import shutil
from pathlib import Path

from midrun.common.model_cache import cache_folder, cached, download_folder, downloaded
from midrun.common.spare_memory import spare_bytes
from midrun.common.trouble import Outage, Trouble

NAME = "SmolLM3-3B"
REPOSITORY = f"HuggingFaceTB/{NAME}"
FILES = ["config.json", "tokenizer.json", "chat_template.jinja", "model-*.safetensors"]
GRAPH_VERSION = 1  # raise it when graph.py changes what it writes
KEY = f"models/{REPOSITORY.replace('/', '--')}-onnx{GRAPH_VERSION}"

DOWNLOAD_BYTES = 6_170_000_000
CONVERTED_BYTES = 3_500_000_000
MEMORY_BYTES = 4_700_000_000


def download_bytes() -> int:
    """What is still to be fetched."""
    if cache_folder(KEY).exists():
        return 0
    arrived = sum(file.stat().st_size for file in download_folder(REPOSITORY).glob("*/*") if file.is_file())
    return max(DOWNLOAD_BYTES - arrived, 1)


def embedded_cost() -> str:
    """In words, for an offer of it."""
    download = f"{missing / 1e9:.1f} GB to download" if (missing := download_bytes()) else "downloaded already"
    return f"{download}; it needs {MEMORY_BYTES / 1e9:.1f} GB of memory"


def require_room() -> None:
    """Raises Outage before a download that would be in vain, or a load that would get the process killed."""
    if (spare := spare_bytes()) < MEMORY_BYTES:
        raise _short_of("memory", MEMORY_BYTES, spare)
    if missing := download_bytes():
        folder = next(each for each in cache_folder(KEY).parents if each.exists())
        if (spare := shutil.disk_usage(folder).free) < missing + CONVERTED_BYTES:
            raise _short_of(f"disk in {folder} while it is converted", missing + CONVERTED_BYTES, spare)


def converted_model() -> Path:
    """Blocks while it downloads and converts. Raises Outage."""

    def write(target: Path) -> None:
        from midrun.agent.models.local.graph import write_graph  # onnx is slow to import, and needed only this once

        about = f"{download_bytes() / 1e9:.1f} GB to download, {CONVERTED_BYTES / 1e9:.1f} GB kept; Apache 2.0"
        with downloaded(REPOSITORY, FILES, about) as source:
            write_graph(source, target)
            for name in FILES[:-1]:
                shutil.copyfile(source / name, target / name)

    require_room()
    try:
        return cached(KEY, write)
    except Trouble as error:
        raise Outage(str(error)) from error
    except OSError as error:
        raise Outage(f"the embedded model cannot be stored: {error}", needs_person=True) from error


def _short_of(what: str, needed: float, spare: float) -> Outage:
    cause = f"the embedded model needs {needed / 1e9:.1f} GB of {what}, and {spare / 1e9:.1f} GB are free"
    return Outage(cause, needs_person=True)
