"""Finds a model by its name, and keeps its converted forms in the user's cache."""

import hashlib
import json
import re
import shutil
from pathlib import Path

from huggingface_hub import hf_hub_download

from midrun.common.model_cache import cached, downloaded
from midrun.media.errors import MediaError
from midrun.media.speech.downloads import WHISPER_GIGABYTES
from midrun.media.speech.interface import ALIASES, SIZES
from midrun.media.speech.whisper.convert import CHECKPOINT_FILES, write_ctranslate2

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
        return cached(f"speech/{_folder_key(folder)}", lambda target: _convert(folder, target))
    elif not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        raise MediaError(
            f"the speech model {name!r} is not a folder, a Hugging Face repository or one of {', '.join(SIZES)}"
        )
    about = f"{WHISPER_GIGABYTES.get(size.removesuffix('.en'), 'up to a few')} GB to download"

    def write(target: Path) -> None:
        with downloaded(name, FILES, about) as source:
            _convert(source, target)

    return cached(f"speech/{name.replace('/', '--')}", write)


def onnx_graphs(model: Path) -> Path:
    """The folder of the CPU's graphs for a CTranslate2 model."""

    def write(target: Path) -> None:
        from midrun.media.speech.whisper.graphs import write_graphs  # onnx is slow to import, and needed only this once

        write_graphs(model, target)

    return cached(f"speech/{_folder_key(model)}-onnx{GRAPHS_VERSION}", write)


def _folder_key(folder: Path) -> str:
    """Changes when the weights in the folder are replaced."""
    folder = folder.resolve()
    files = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in folder.glob("model*")]
    return f"{folder.name}-{hashlib.sha256(repr(sorted(files)).encode()).hexdigest()[:12]}"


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
