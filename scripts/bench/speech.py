"""Times midrun's transcription against faster-whisper's, on the same weights and the same CPU.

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
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from faster_whisper import BatchedInferencePipeline, WhisperModel
from rich.console import Console
from rich.progress import track

from midrun.common.cores import usable_cores
from midrun.media.speech import SpeechOptions, open_transcriber
from midrun.media.speech.models import ctranslate2_model
from scripts.bench.speech_chart import write_chart
from scripts.bench.speech_clips import GROUPS, Clip, as_note, long_notes, read_clips, silence, word_error_rate

ROOT = Path(__file__).resolve().parents[2]
SHORT_SECONDS = 15
BATCH_SIZE = 100
PARTS = ["short", "long", "noise"]
STOCK, TUNED, BATCHED, OURS = "Stock `transcribe()`", "Tuned `transcribe()`", "`BatchedInferencePipeline`", "midrun"

Method = Callable[[Clip], str]


@dataclass
class Results:
    texts: dict[Clip, str] = field(default_factory=dict)
    seconds: dict[Clip, float] = field(default_factory=dict)

    def total_seconds(self, notes: Iterable[Clip]) -> float:
        return sum(self.seconds[note] for note in notes)


def baselines(model: str) -> dict[str, Method]:
    whisper = WhisperModel(str(ctranslate2_model(model)), "cpu", compute_type="int8", cpu_threads=usable_cores())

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


def run_command(notes: Sequence[Clip], model: str, folder: Path) -> tuple[list[str], float]:
    """The texts from one `midrun normalize` with nothing remembered, and its seconds from start to exit."""
    command: list[str | Path] = [
        Path(sys.executable).with_name("midrun"),
        "normalize",
        *(note.path for note in notes),
        "--json",
    ]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MIDRUN_")}
    environment |= {"MIDRUN_SPEECH__MODEL": model, "MIDRUN_SPEECH__DEVICE": "cpu"}
    with TemporaryDirectory(dir=folder) as fresh:
        start = time.perf_counter()
        output = subprocess.run(command, cwd=fresh, env=environment, check=True, stdout=subprocess.PIPE).stdout
        seconds = time.perf_counter() - start
    return [json.loads(line)["text"] for line in output.splitlines()], seconds


def print_table(title: str, notes: Sequence[Clip], rows: dict[str, tuple[list[str], float]]) -> None:
    """`rows` holds each method's texts and total seconds. The first is the baseline."""
    groups = {name: [i for i, note in enumerate(notes) if note.group == name] for name in GROUPS.values()}
    groups = {name: members for name, members in groups.items() if members}
    words = {name: sum(len(notes[i].text.split()) for i in members) for name, members in groups.items()}
    mean = sum(note.seconds for note in notes) / len(notes)
    print(f"\n### {title} ({len(notes)} notes, mean {mean:.1f} s)\n")
    print("| Method | Seconds a note | Speed |", *(f"WER, {name} ({words[name]} words) |" for name in groups))
    print("|---|" + "---:|" * (2 + len(groups)))
    for method, (texts, seconds) in rows.items():
        rates = [word_error_rate([notes[i] for i in m], [texts[i] for i in m]) for m in groups.values()]
        speed = rows[STOCK][1] / seconds
        print(f"| {method} | {seconds / len(notes):.2f} | {speed:.1f}x |", *(f"{r:.1f}% |" for r in rates))
    sys.stdout.flush()


def row(results: Results, notes: Sequence[Clip]) -> tuple[list[str], float]:
    return [results.texts[note] for note in notes], results.total_seconds(notes)


def short_notes(methods: dict[str, Method], notes: list[Clip], arguments: argparse.Namespace, folder: Path) -> None:
    racing = {name: methods[name] for name in (STOCK, TUNED, OURS)}
    race(racing, notes[:1], "Warming up")
    results = race(racing, notes, "Short notes")
    print_table("One note at a time", notes, {name: row(result, notes) for name, result in results.items()})
    empty = sum(not text for text in results[OURS].texts.values())
    print(f"\nSpeech that midrun returned empty: {empty} of {len(notes)}.")
    means = {name.replace("`", ""): result.total_seconds(notes) / len(notes) for name, result in results.items()}
    title = f"Time to transcribe a voice note: Whisper {arguments.model}, {usable_cores()} CPU cores"
    write_chart(means, title, arguments.chart)

    batch = spread(notes, BATCH_SIZE)
    rows = {STOCK: row(results[STOCK], batch), "`midrun normalize`": run_command(batch, arguments.model, folder)}
    print_table("A batch; midrun's start-up is counted, stock's is not", batch, rows)


def spread(notes: list[Clip], count: int) -> list[Clip]:
    """At most `count` different notes, evenly from the whole list."""
    count = min(count, len(notes))
    return [notes[index * len(notes) // count] for index in range(count)]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=Path, default=ROOT.parent / "shared/data/speech", help="has manifest.jsonl")
    parser.add_argument("--half", choices=["held-out", "tuning"], default="held-out")
    parser.add_argument("--model", default=SpeechOptions.model)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--limit", type=int, default=sys.maxsize, help="fewer short notes, for a quick look")
    parser.add_argument("--chart", type=Path, default=ROOT / "docs/images/speech.svg")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    clips = read_clips(arguments.clips, arguments.half)
    transcriber = open_transcriber(SpeechOptions(model=arguments.model, device="cpu"))
    with TemporaryDirectory() as name, asyncio.Runner() as runner:
        folder = Path(name)
        runner.run(transcriber.load())
        methods = baselines(arguments.model)
        methods[OURS] = lambda note: runner.run(transcriber.transcribe(note.path)).text
        print(f"Whisper {arguments.model} in int8, {usable_cores()} cores, the {arguments.half} half as Ogg Opus.")
        if "short" in arguments.parts:
            short = spread([c for c in clips if c.text and c.seconds <= SHORT_SECONDS], arguments.limit)
            short_notes(methods, [as_note(clip, folder) for clip in short], arguments, folder)
        if "long" in arguments.parts:
            notes = long_notes(clips, folder)
            results = race({name: methods[name] for name in (STOCK, BATCHED, OURS)}, notes, "Long notes")
            print_table("Long notes", notes, {name: row(result, notes) for name, result in results.items()})
        if "noise" in arguments.parts:
            notes = [as_note(clip, folder) for clip in clips if not clip.text] + [silence(folder)]
            invented = [note.path.name for note in notes if methods[OURS](note)]
            print(f"\nClips without speech that gave text: {len(invented)} of {len(notes)}.", *invented)
        runner.run(transcriber.close())


if __name__ == "__main__":
    main()
