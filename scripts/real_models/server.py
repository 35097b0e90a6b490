"""The real models: converted once into the user's cache, and served by llama.cpp on loopback."""

import asyncio
import os
import socket
import subprocess
import tempfile
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path

import httpx
from huggingface_hub import snapshot_download

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "midrun" / "real-models"
PARTIAL = CACHE / "partial.gguf"
TEXT_Q8 = CACHE / "SmolLM2-1.7B-Instruct-Q8_0.gguf"
TEXT = CACHE / "SmolLM2-1.7B-Instruct-Q4_0.gguf"
VISION = CACHE / "SmolVLM-256M-Instruct-Q8_0.gguf"
PROJECTOR = CACHE / "mmproj-SmolVLM-256M-Instruct-Q8_0.gguf"
TEMPLATE = Path(__file__).with_name("template.jinja")


def convert(source: Path, python: str) -> None:
    """`source` is llama.cpp's source tree, and `python` has PyTorch and Transformers for its converter."""
    CACHE.mkdir(parents=True, exist_ok=True)

    def from_hub(name: str, *options: str) -> list[str | Path]:
        files = ["*.json", "*.safetensors", "*.txt"]
        weights = snapshot_download(f"HuggingFaceTB/{name}", allow_patterns=files, ignore_patterns="*/*")
        return [python, source / "convert_hf_to_gguf.py", weights, *options, "--outtype", "q8_0", "--outfile", PARTIAL]

    _write_once(TEXT_Q8, from_hub("SmolLM2-1.7B-Instruct"))
    _write_once(
        TEXT, ["llama-quantize", "--allow-requantize", "--token-embedding-type", "q8_0", TEXT_Q8, PARTIAL, "Q4_0"]
    )
    _write_once(VISION, from_hub("SmolVLM-256M-Instruct"))
    # As published, it enlarges any picture to 2048 px and encodes up to 17 tiles, which takes minutes on a CPU.
    set_value = source / "gguf-py/gguf/scripts/gguf_set_metadata.py"
    one_tile: list[str | Path] = [python, set_value, "--force", PARTIAL, "clip.vision.preproc_image_size", "512"]
    _write_once(PROJECTOR, from_hub("SmolVLM-256M-Instruct", "--mmproj"), one_tile)


def _write_once(target: Path, *commands: list[str | Path]) -> None:
    if not target.exists():
        for command in commands:
            subprocess.run(command, check=True)
        PARTIAL.rename(target)
    print(target)


@asynccontextmanager
async def llama_server(*options: str | Path) -> AsyncIterator[str]:
    """Yields the base URL of a `llama-server` from the PATH."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = ["llama-server", "--host", "127.0.0.1", "--port", str(port), "--parallel", "1", "--poll", "0", "--jinja"]
    with tempfile.NamedTemporaryFile("w+") as log:
        server = await asyncio.create_subprocess_exec(*command, *options, stdout=log, stderr=log)
        try:
            while not await _is_up(f"http://127.0.0.1:{port}/health"):
                if server.returncode is not None:
                    raise SystemExit(f"llama-server ended:\n{Path(log.name).read_text()[-2000:]}")
                await asyncio.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            if server.returncode is None:
                server.kill()
            await server.wait()


def text_server(context: int = 2048) -> AbstractAsyncContextManager[str]:
    return llama_server("--model", TEXT, "--chat-template-file", TEMPLATE, "--ctx-size", str(context))


def vision_server() -> AbstractAsyncContextManager[str]:
    return llama_server("--model", VISION, "--mmproj", PROJECTOR, "--ctx-size", "4096")


async def _is_up(url: str) -> bool:
    try:
        async with httpx.AsyncClient() as client:
            return (await client.get(url)).is_success
    except httpx.TransportError:
        return False
