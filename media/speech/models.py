"""Finds a model by its name, and keeps its converted forms in the user's cache."""

import hashlib
import json
import os
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from huggingface_hub import hf_hub_download, snapshot_download

from midrun.media.errors import MediaError
from midrun.media.speech.convert import CHECKPOINT_FILES, write_ctranslate2
from midrun.media.speech.interface import ALIASES, SIZES

FILES = [*CHECKPOINT_FILES, "model.bin", "*config.json", "tokenizer.json", "vocabulary.*"]
# Fine-tuned checkpoints often leave out the tokenizer; the size of the vocabulary tells which it is.
TOKENIZERS = {51864: "tiny.en", 51865: "tiny", 51866: "large-v3-turbo"}
GRAPHS_VERSION = 2  # raise it when graphs.py changes what it writes


def ctranslate2_model(name: str) -> Path:
    """The folder of the named model in CTranslate2's format, downloaded and converted if need be."""
    size = ALIASES.get(name, name)
    if size in SIZES:
        name = f"openai/whisper-{size}"
    elif (folder := Path(name)).is_dir():
        if (folder / "model.bin").exists():
            return folder
        return _cached(_folder_key(folder), lambda target: _convert(folder, target))
    elif not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        raise MediaError(
            f"the speech model {name!r} is not a folder, a Hugging Face repository or one of {', '.join(SIZES)}"
        )
    return _cached(name.replace("/", "--"), lambda target: _convert(_download(name), target))


def onnx_graphs(model: Path) -> Path:
    """The folder of the CPU's graphs for a CTranslate2 model."""

    def write(target: Path) -> None:
        from midrun.media.speech.graphs import write_graphs  # onnx is slow to import, and needed only this once

        write_graphs(model, target)

    return _cached(f"{_folder_key(model)}-onnx{GRAPHS_VERSION}", write)


def _cached(key: str, write: Callable[[Path], None]) -> Path:
    """A folder appears under its final name only when whole, and one process at a time writes it."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "midrun" / "speech" / key
    if folder.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            print(f"Preparing the speech model, once: {folder}", file=sys.stderr)
            partial = Path(f"{folder}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            write(partial)
            partial.rename(folder)
    return folder


def _folder_key(folder: Path) -> str:
    """Changes when the weights in the folder are replaced."""
    folder = folder.resolve()
    files = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in folder.glob("model*")]
    return f"{folder.name}-{hashlib.sha256(repr(sorted(files)).encode()).hexdigest()[:12]}"


def _download(repository: str) -> Path:
    try:
        return Path(snapshot_download(repository, allow_patterns=FILES))
    except Exception as error:  # the client raises the errors of several libraries
        raise MediaError(
            f"the speech model {repository!r} could not be downloaded: check its name and the network"
        ) from error


def _convert(source: Path, target: Path) -> None:
    if (source / "model.bin").exists():
        shutil.copytree(source, target, dirs_exist_ok=True)
        return
    config = json.loads((source / "config.json").read_text())
    if config.get("model_type") != "whisper" or not any(source.glob("*.safetensors")):
        raise ValueError("it is not a Whisper model in safetensors or CTranslate2 format")
    tokenizer = source / "tokenizer.json"
    if not tokenizer.exists():
        tokenizer = Path(hf_hub_download(f"openai/whisper-{TOKENIZERS[config['vocab_size']]}", tokenizer.name))
    write_ctranslate2(source, tokenizer, target)
