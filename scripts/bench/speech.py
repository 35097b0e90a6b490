"""Times midrun's transcription, with its defaults, against faster-whisper's small model on the same CPU.

Run it from the repository's root on a quiet machine: `python -m scripts.bench.speech`.
Tables go to standard output, progress to standard error.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from faster_whisper import BatchedInferencePipeline, WhisperModel
from rich.console import Console
from rich.progress import track

from midrun.common.cores import usable_cores
from midrun.media.speech import SpeechOptions, open_transcriber
from midrun.media.speech.interface import PARAKEET_LANGUAGES
from midrun.media.speech.whisper.models import ctranslate2_model
from scripts.bench.speech_chart import write_chart
from scripts.bench.speech_clips import Clip, as_note, long_notes, read_clips, silence, under_noise, word_error_rate

ROOT = Path(__file__).resolve().parents[2]
SHORT_SECONDS = 15
BATCH_SIZE = 100
NOISE_DECIBELS = 5
PARTS = ["load", "short", "noisy", "others", "long", "no-speech"]
STOCK, TUNED, BATCHED = "Stock `transcribe()`", "Tuned `transcribe()`", "`BatchedInferencePipeline`"
OURS, TOLD = "midrun", "midrun, the language known"
LOAD = """
import asyncio, pathlib, re, sys, time
start = time.perf_counter()
from midrun.media.speech import SpeechOptions, open_transcriber
async def main():
    transcriber = open_transcriber(SpeechOptions(device="cpu"))
    await transcriber.load()
    print(f"Loading, imports included: {time.perf_counter() - start:.1f} s.")
    await transcriber.transcribe(pathlib.Path(sys.argv[1]))
    peak = re.search("VmHWM:(.+)kB", pathlib.Path("/proc/self/status").read_text())[1]
    print(f"Peak memory after a note of 15 s: {int(peak) / 1024:.0f} MB.")
asyncio.run(main())
"""

Method = Callable[[Clip], str]


@dataclass
class Results:
    texts: dict[Clip, str] = field(default_factory=dict)
    seconds: dict[Clip, float] = field(default_factory=dict)

    def total_seconds(self, notes: Iterable[Clip]) -> float:
        return sum(self.seconds[note] for note in notes)


def baselines() -> dict[str, Method]:
    whisper = WhisperModel(str(ctranslate2_model("small")), "cpu", compute_type="int8", cpu_threads=usable_cores())

    def through(transcribe: Callable[..., Any], note: Clip, **options: object) -> str:
        segments, _ = transcribe(str(note.path), **options)
        return "".join(segment.text for segment in segments)

    return {
        STOCK: lambda note: through(whisper.transcribe, note),
        TUNED: lambda note: through(
            whisper.transcribe, note, beam_size=1, language=note.language, without_timestamps=True
        ),
        BATCHED: lambda note: through(BatchedInferencePipeline(whisper).transcribe, note),
    }


def race(methods: dict[str, Method], notes: Sequence[Clip], label: str) -> dict[str, Results]:
    """The methods take turns on each note, so a change in the machine's speed falls on all alike."""
    results = {name: Results() for name in methods}
    for note in track(notes, label, console=Console(stderr=True), refresh_per_second=0.2):
        for name, method in methods.items():
            start = time.perf_counter()
            results[name].texts[note] = method(note)
            results[name].seconds[note] = time.perf_counter() - start
    return results


def run_command(notes: Sequence[Clip], folder: Path) -> tuple[list[str], float]:
    """The texts from one `midrun normalize` with nothing remembered, and its seconds from start to exit."""
    command: list[str | Path] = [
        Path(sys.executable).with_name("midrun"),
        "normalize",
        *(note.path for note in notes),
        "--json",
    ]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MIDRUN_")}
    environment |= {"MIDRUN_SPEECH__DEVICE": "cpu"}
    with TemporaryDirectory(dir=folder) as fresh:
        start = time.perf_counter()
        output = subprocess.run(command, cwd=fresh, env=environment, check=True, stdout=subprocess.PIPE).stdout
        seconds = time.perf_counter() - start
    return [json.loads(line)["text"] for line in output.splitlines()], seconds


def print_tables(title: str, notes: Sequence[Clip], results: dict[str, Results]) -> None:
    """Each source of clips apart, and then all together."""
    sources = dict.fromkeys(note.source for note in notes)
    groups = {source: [note for note in notes if note.source == source] for source in sources}
    print(f"\n### {title}\n\n| Notes | Method | Seconds a note | Speed | Word errors |\n|---|---|---:|---:|---:|")
    for source, group in (groups | {"All": list(notes)} if len(groups) > 1 else groups).items():
        words, mean = sum(len(note.text.split()) for note in group), sum(note.seconds for note in group) / len(group)
        label = f"{source}: {len(group)} notes, {words} words, mean {mean:.1f} s"
        for method, result in results.items():
            seconds = result.total_seconds(group)
            speed = results[STOCK].total_seconds(group) / seconds
            errors = word_error_rate(group, [result.texts[note] for note in group])
            print(f"| {label} | {method} | {seconds / len(group):.3f} | {speed:.1f}x | {errors:.1f}% |", flush=True)
            label = ""


def compare(title: str, notes: Sequence[Clip], methods: dict[str, Method], *names: str) -> dict[str, Results]:
    results = race({name: methods[name] for name in names}, notes, title)
    print_tables(title, notes, results)
    print(f"\nSpeech that midrun returned empty: {sum(not text for text in results[OURS].texts.values())}.")
    return results


def short_notes(methods: dict[str, Method], notes: list[Clip], chart: Path, folder: Path) -> None:
    results = compare("One note at a time", notes, methods, STOCK, TUNED, OURS)
    means = {name.replace("`", ""): result.total_seconds(notes) / len(notes) for name, result in results.items()}
    write_chart(means, f"Time for a voice note on {usable_cores()} CPU cores, against faster-whisper small", chart)

    batch = spread(notes, BATCH_SIZE)
    texts, seconds = run_command(batch, folder)
    ours = Results(dict(zip(batch, texts, strict=True)), dict.fromkeys(batch, seconds / len(batch)))
    title = "A batch; midrun's start-up is counted, stock's is not. Seconds are the whole batch's mean"
    print_tables(title, batch, {STOCK: results[STOCK], "`midrun normalize`": ours})


def spread(notes: list[Clip], count: int) -> list[Clip]:
    """At most `count` different notes, evenly from the whole list."""
    count = min(count, len(notes))
    return [notes[index * len(notes) // count] for index in range(count)]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=Path, default=ROOT.parent / "shared/data/speech", help="has manifest.jsonl")
    parser.add_argument("--half", choices=["held-out", "tuning"], default="held-out")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--limit", type=int, default=sys.maxsize, help="fewer short notes, for a quick look")
    parser.add_argument("--chart", type=Path, default=ROOT / "docs/images/speech.svg")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    clips, parts = read_clips(arguments.clips, arguments.half), arguments.parts
    short = [clip for clip in clips if clip.text and clip.seconds <= SHORT_SECONDS]
    known = spread([clip for clip in short if clip.language in PARAKEET_LANGUAGES], arguments.limit)
    noises = [clip for clip in clips if not clip.text]
    transcriber = open_transcriber(SpeechOptions(device="cpu"))
    with TemporaryDirectory() as name, asyncio.Runner() as runner:
        folder = Path(name)
        methods = baselines()
        methods[OURS] = lambda note: runner.run(transcriber.transcribe(note.path)).text
        methods[TOLD] = lambda note: runner.run(transcriber.transcribe(note.path, [str(note.language)])).text
        others = [as_note(clip, folder) for clip in short if clip.language not in PARAKEET_LANGUAGES]
        race({name: methods[name] for name in (STOCK, OURS)}, [known[0], others[0]], "Loading every model")
        print(f"{usable_cores()} cores, the {arguments.half} half as Ogg Opus.", flush=True)
        if "load" in parts:
            subprocess.run([sys.executable, "-c", LOAD, max(known, key=lambda clip: clip.seconds).path], check=True)
        if "short" in parts:
            short_notes(methods, [as_note(clip, folder) for clip in known], arguments.chart, folder)
        if "noisy" in parts:
            chosen = [clip for clip in known if clip.source in ("FLEURS", "LibriSpeech")]
            pairs = zip(chosen, cycle(noise for noise in noises if noise.source == "nonspeech-esc10"))
            notes = [under_noise(clip, noise, NOISE_DECIBELS, folder) for clip, noise in pairs]
            compare(f"Under noise at {NOISE_DECIBELS} dB", notes, methods, STOCK, OURS)
        if "others" in parts:
            compare("Other languages", others, methods, STOCK, OURS, TOLD)
        if "long" in parts:
            compare("Long notes", long_notes(clips, folder), methods, STOCK, BATCHED, OURS)
        if "no-speech" in parts:
            notes = [as_note(clip, folder) for clip in noises] + [silence(folder)]
            invented = [note.path.name for note in notes if methods[OURS](note)]
            print(f"\nClips without speech that gave text: {len(invented)} of {len(notes)}.", *invented)
        runner.run(transcriber.close())


if __name__ == "__main__":
    main()
