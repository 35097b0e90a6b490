"""`midrun replay` with empty caches, and a small checkpoint on a hub of the test's own."""

import asyncio
import signal
import sys

import pytest

from midrun.agent.models.local import weights
from tests.fakes.hub import FakeHub
from tests.processes import MEDIA, SAMPLES, midrun, read_lines, start, write_config, write_lines

WEIGHTS = "model-00001-of-00001.safetensors"
CHUNK = 100_000


def command(**sizes):
    """The machine need not have room for the real model, and the client writes down smaller chunks."""
    sizes = {"MEMORY_BYTES": 0, "CONVERTED_BYTES": -weights.DOWNLOAD_BYTES} | sizes
    code = f"""
import runpy, huggingface_hub.constants, midrun.agent.models.local.weights as weights
huggingface_hub.constants.DOWNLOAD_CHUNK_SIZE = {CHUNK}
vars(weights).update({sizes})
runpy.run_module("midrun", run_name="__main__")
"""
    return [sys.executable, "-c", code]


@pytest.fixture
async def hub(tmp_path, checkpoint):
    write_config(tmp_path, model={"name": "local", "options": {"max_tokens": 3}})
    write_lines(tmp_path / "a.jsonl", {"text": "Hello"})
    async with FakeHub(weights.REPOSITORY, checkpoint) as hub:
        hub.env = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "hf"), "XDG_CACHE_HOME": str(tmp_path / "cache")}
        yield hub


async def interrupted(process, tmp_path):
    """Once some of the weights are on disk."""
    async with asyncio.timeout(120):
        while not any(path.stat().st_size >= CHUNK for path in tmp_path.rglob(WEIGHTS)):
            assert process.returncode is None
            await asyncio.sleep(0.05)
    process.send_signal(signal.SIGINT)
    return (await process.communicate())[0].decode()


async def test_the_total_is_stated_first_and_an_interrupted_download_goes_on(tmp_path, hub):
    hub.stalls_at = 2 * CHUNK
    sample = ("replay", MEDIA, "--config", SAMPLES / "midrun.toml")
    own = {"MIDRUN_DATA_DIR": str(tmp_path / "data"), "MIDRUN_EMBEDDINGS__MODEL": "", "PYTHONUNBUFFERED": "1"}
    printed = await interrupted(await start(tmp_path, *sample, command=command(), **hub.env | own), tmp_path)
    assert "9.3 GB from Hugging Face: 6.2 GB for the language model, 2.5 GB for speech, 0.6 GB for knowledge" in printed
    [arrived] = [path.stat().st_size for path in tmp_path.rglob(WEIGHTS)]

    hub.stalls_at = None
    result = await midrun(tmp_path, "replay", "a.jsonl", command=command(), **hub.env)
    assert ": 6.2 GB for the language model." in result.out
    assert [start for name, start in hub.requested if name == WEIGHTS] == [0, arrived]
    assert ("README.md", 0) not in hub.requested
    assert read_lines(tmp_path / "midrun-out/runs.jsonl")[0]["model"] == weights.NAME
    assert not list(tmp_path.rglob("*.safetensors"))


@pytest.mark.parametrize(
    ("sizes", "path", "cause"),
    [
        ({"MEMORY_BYTES": 10**15}, "", "GB of memory"),
        ({"CONVERTED_BYTES": 10**18}, "", "GB of disk"),
        ({}, "/elsewhere", "could not be downloaded"),
    ],
)
async def test_where_it_cannot_be_had_the_built_in_responder_answers(tmp_path, hub, sizes, path, cause):
    if "MEMORY_BYTES" in sizes and sys.platform != "linux":
        pytest.skip("other systems swap")
    env = hub.env | {"HF_ENDPOINT": hub.url + path}
    result = await midrun(tmp_path, "replay", "a.jsonl", command=command(**sizes), **env)
    assert (result.status, hub.requested) == (0, [])
    assert cause in result.err
    assert read_lines(tmp_path / "midrun-out/runs.jsonl")[0]["model"] == "built-in responder"


async def test_init_and_doctor_offer_it_and_fetch_nothing(tmp_path, hub, model):
    write_config(tmp_path, speech={"base_url": model.base_url})
    for name in ("init", "doctor"):
        printed = (await midrun(tmp_path, name, **hub.env)).out
        assert 'name = "local"' in printed and "6.2 GB to download" in printed
    assert hub.requested == []
