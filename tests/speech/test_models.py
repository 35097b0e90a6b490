import asyncio
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ctranslate2
import pytest
from faster_whisper import WhisperModel
from huggingface_hub import snapshot_download
from huggingface_hub.constants import HF_HUB_CACHE

from midrun.media.errors import MediaError
from midrun.media.speech import SpeechOptions, audio
from midrun.media.speech.segments import cut
from midrun.media.speech.whisper import library, models
from midrun.media.speech.whisper.library import FasterWhisper
from scripts.bench.speech_clips import normalize

pytestmark = pytest.mark.models

ENDING = "without telling us what he had been"
ROOT = Path(__file__).parents[2]


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True, check=True)


def test_opening_a_transcriber_imports_nothing_heavy():
    code = "import sys, midrun.media.speech as s; s.open_transcriber(s.SpeechOptions()); print(*sys.modules)"
    assert not {"numpy", "av", "ctranslate2", "onnxruntime", "openai", "pydantic"} & set(python(code).stdout.split())


def test_two_processes_convert_once_and_then_need_no_network(tmp_path):
    code = "import asyncio, midrun.media.speech as s\n"
    code += "asyncio.run(s.open_transcriber(s.SpeechOptions('tiny', engine='whisper')).load())"
    leftover = tmp_path / "midrun/speech/openai--whisper-tiny.partial"
    leftover.mkdir(parents=True)
    (leftover / "model.bin").write_bytes(b"from a process that was killed")
    home = {"XDG_CACHE_HOME": str(tmp_path), "HF_HUB_CACHE": HF_HUB_CACHE}
    with ThreadPoolExecutor(2) as pool:
        runs = list(pool.map(lambda _: python(code, **home), range(2)))
    assert [run.stdout for run in runs] == ["", ""]
    assert sum(run.stderr.count("Preparing") for run in runs) == 1
    later = python(code, **home | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")})
    assert later.stderr == ""  # nor pydub's warning about ffmpeg


async def test_a_checkpoint_folder_and_a_ctranslate2_folder_both_work(transcriber_with, note, tmp_path, monkeypatch):
    converted = models.ctranslate2_model("tiny")
    checkpoint = snapshot_download("openai/whisper-tiny", allow_patterns=models.FILES)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for folder in (checkpoint, converted):
        assert ENDING in (await transcriber_with(model=str(folder)).transcribe(note)).text


async def test_our_graphs_hear_what_faster_whisper_hears(transcriber_with, note):
    segments, _ = WhisperModel(str(models.ctranslate2_model("tiny")), "cpu").transcribe(str(note))
    theirs = "".join(segment.text for segment in segments)
    ours = await transcriber_with(model="tiny").transcribe(note)
    assert normalize(ours.text, "en") == normalize(theirs, "en")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": "smal"}, "'smal' is not a folder, a Hugging Face repository or one of tiny"),
        ({"model": "tiny", "language": "english"}, "'english' is not one of the model's codes: af, am"),
        ({"model": "tiny", "device": "gpu"}, "'gpu' is not auto, cpu or cuda"),
    ],
)
async def test_a_wrong_setting_is_explained(transcriber_with, options, cause):
    with pytest.raises(MediaError, match=cause):
        await transcriber_with(**options).load()


async def test_a_folder_without_a_model_is_explained_and_tried_again(transcriber_with, tmp_path, monkeypatch):
    converted = models.ctranslate2_model("tiny")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    folder = tmp_path / "model"
    folder.mkdir()
    (folder / "model.bin").write_bytes(b"no")
    transcriber = transcriber_with(model=str(folder), device="cpu")
    with pytest.raises(MediaError, match="cannot be loaded"):
        await transcriber.load()
    shutil.copytree(converted, folder, dirs_exist_ok=True)
    await transcriber.load()


@pytest.fixture
def gpu_without_cublas(monkeypatch):
    """As on such a machine, the device is listed and the model loads, but the first pass fails."""

    def fail(*arguments):
        raise RuntimeError("Library libcublas.so.12 is not found or cannot be loaded")

    monkeypatch.setattr(ctranslate2, "get_cuda_device_count", lambda: 1)
    monkeypatch.setattr(library, "WhisperModel", lambda model, device, **options: WhisperModel(model, "cpu", **options))
    monkeypatch.setattr(WhisperModel, "encode", fail)


async def test_a_gpu_without_cublas_runs_on_the_cpu_and_says_so_once(
    gpu_without_cublas, transcriber_with, note, caplog
):
    transcriber = transcriber_with(model="tiny")
    transcripts = await asyncio.gather(transcriber.transcribe(note), transcriber.transcribe(note))
    assert all(ENDING in transcript.text for transcript in transcripts)
    assert caplog.text.count("speech runs on the CPU: Library libcublas") == 1


async def test_a_gpu_that_was_asked_for_must_work(gpu_without_cublas, transcriber_with):
    with pytest.raises(MediaError, match="'cuda' does not work: Library libcublas"):
        await transcriber_with(model="tiny", device="cuda").load()


def test_the_code_for_the_gpu_transcribes(note):
    whisper = FasterWhisper(models.ctranslate2_model("tiny"), SpeechOptions(), device="cpu")
    reading = whisper.read(next(cut(audio.decode(note), 28)).voice, ["ru"], (), threading.Event())
    assert reading.language == "en"
    assert ENDING in reading.text
