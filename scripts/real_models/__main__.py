# mypy: allow-untyped-calls
"""Checks midrun against real models behind llama.cpp's server. llama.cpp's programs must be on the PATH.

    python -m scripts.real_models convert LLAMA_CPP_SOURCE --python PYTHON_WITH_TORCH
    python -m scripts.real_models check [--only NAME ...]
    python -m scripts.real_models corrections [--set tuning] [--wording NAME ...] [--resume FILE]

A portable build of llama.cpp, such as conda-forge's, uses no AVX. One built for the processor at hand is much faster.
"""

import argparse
import asyncio
import shelve
import sys
import tempfile
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw

from scripts.real_models.corrections import WORDINGS, measure
from scripts.real_models.relay import OPTIONS, Relay, last_run, open_rig
from scripts.real_models.scenarios import INSTRUCTIONS, SETS
from scripts.real_models.server import convert, text_server, vision_server
from tests.processes import MEDIA, SAMPLES, midrun, write_config

Outcome = tuple[bool, str]
SMALL_CONTEXT = 512


async def tools() -> Outcome:
    async with (
        text_server() as url,
        open_rig(Relay(url), instructions=INSTRUCTIONS, tools=[str(SAMPLES / "tools.py")]) as rig,
    ):
        await rig.send("When does order 1042 arrive?")
        run = await last_run(rig)
    calls = [(call["name"], call["arguments"], call["status"]) for call in run["tool_calls"]]
    passed = calls == [("lookup_order", {"order_id": "1042"}, "done")] and "Friday" in (run["reply"] or "")
    return passed, f"{calls} {run['reply'] or run['error']!r}"


async def doctor() -> Outcome:
    """It must tell what each model can do from what it cannot."""
    reports = []
    for server in (text_server, vision_server):
        with tempfile.TemporaryDirectory() as folder:
            async with server() as url:
                write_config(Path(folder), model={"base_url": url, "options": OPTIONS}, speech={"model": "tiny"})
                printed = (await midrun(folder, "doctor")).out
        reports.append("; ".join(line for line in printed.splitlines() if "Model" in line))
    text, vision = reports
    passed = "calls tools" in text and "refuses images" in text and "sees images" in vision
    return passed and "calls tools" not in vision, "\n".join(reports)


async def picture() -> Outcome:
    """The print is large, since the model sees a picture at 512 px."""
    label = Image.new("RGB", (512, 512), "white")
    ImageDraw.Draw(label).text((256, 256), "1042", "black", anchor="mm", font_size=140)
    with tempfile.TemporaryDirectory() as folder:
        label.save(path := Path(folder, "label.png"))
        async with vision_server() as url:
            return await _read_number(Relay(url), path, "What number is written in this picture?", images=[1])


async def ocr() -> Outcome:
    """The text model's server refuses the picture, and gets its text instead."""
    question = "What is the order number in this screenshot?"
    async with text_server() as url:
        return await _read_number(Relay(url), MEDIA / "order-1042.png", question, images=[1, 0])


async def _read_number(relay: Relay, path: Path, question: str, images: list[int]) -> Outcome:
    async with open_rig(relay) as rig:
        await rig.send_file(path, question)
        run = await last_run(rig)
    sent = [len(call.images) for call in rig.model.calls]
    passed = sent == images and "1042" in (run["reply"] or "")
    return passed, f"images in each request: {sent} {relay.errors} {run['reply'] or run['error']!r}"


async def overflow() -> Outcome:
    """midrun is not told how small the context is. First one message outgrows it, then the history."""
    replies = []
    async with text_server(SMALL_CONTEXT) as url, open_rig(relay := Relay(url)) as rig:
        for filler, question in ((150, "What is the capital of France?"), (0, "What is the capital of Italy?")):
            await rig.send(question + " I like green tea." * filler)
            run = await last_run(rig)
            replies.append(run["reply"] or run["error"])
    overflowed = any("context size" in error for error in relay.errors)
    return overflowed and "Paris" in replies[0] and "Rome" in replies[1], f"{relay.errors} {replies}"


CHECKS = {check.__name__: check for check in (tools, doctor, picture, ocr, overflow)}


async def check(names: list[str]) -> bool:
    all_passed = True
    for name in names:
        passed, detail = await CHECKS[name]()
        print("ok  " if passed else "FAIL", f"{name}: {detail}")
        all_passed &= passed
    return all_passed


async def corrections(chosen: str, wordings: list[str], resume: str | None) -> None:
    with shelve.open(resume) if resume else shelve.Shelf[Any]({}) as known:
        async with text_server() as url:
            for wording in wordings:
                await measure(Relay(url, known), wording, SETS[chosen])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    converting = commands.add_parser("convert", help="download and convert the models, once")
    converting.add_argument("source", type=Path, help="llama.cpp's source tree")
    converting.add_argument("--python", required=True, help="a Python with torch, transformers and sentencepiece")
    checking = commands.add_parser("check", help="tools, doctor, pictures and overflow")
    checking.add_argument("--only", nargs="+", choices=CHECKS, default=list(CHECKS))
    measuring = commands.add_parser("corrections", help="how often the answer follows a correction")
    measuring.add_argument("--set", choices=SETS, default="held-out")
    measuring.add_argument("--wording", nargs="+", choices=WORDINGS, default=["shipped"])
    measuring.add_argument("--resume", metavar="FILE", help="keeps responses, so that an interrupted run can go on")
    given = parser.parse_args()
    if given.command == "convert":
        convert(given.source, given.python)
    elif given.command == "check":
        sys.exit(not asyncio.run(check(given.only)))
    else:
        asyncio.run(corrections(given.set, given.wording, given.resume))


if __name__ == "__main__":
    main()
