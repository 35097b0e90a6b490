"""`midrun normalize`: the intake stage by itself."""

import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

from midrun import wiring
from midrun.common.json_lines import json_line
from midrun.common.trouble import Outage
from midrun.memory.file_store import Files
from midrun.memory.values import Content
from midrun.settings import Settings
from midrun.terminal import say

FILES_AT_ONCE = 64


async def normalize(settings: Settings, paths: list[str], out: Path, *, as_json: bool, ocr: bool) -> bool:
    """Returns whether every file could be read."""
    with tempfile.TemporaryDirectory(prefix="midrun-") as scratch:
        files = Files(Path(scratch), durable=False)
        at_once = asyncio.Semaphore(FILES_AT_ONCE)
        async with wiring.open_reader(settings, files) as reader:

            async def read(path: Path) -> tuple[Content, list[Path]]:
                async with at_once:
                    try:
                        content = await reader.read_path(path, ocr=ocr)
                    except Outage as error:
                        content = Content("voice", error=str(error))
                    return content, await _export(files, content, path, out)

            tasks = [asyncio.create_task(read(Path(path))) for path in paths]
            try:
                for path, task in zip(paths, tasks, strict=True):
                    (_print_json if as_json else _print)(path, *await task)
            finally:
                for task in tasks:
                    task.cancel()
    return not any(task.result()[0].error for task in tasks)


async def _export(files: Files, content: Content, source: Path, out: Path) -> list[Path]:
    exported = []
    for number, name in enumerate(content.images, 1):
        part = f"-{number}" if len(content.images) > 1 else ""
        # Part of the hash, since files from two folders can share a name.
        target = out.resolve() / f"{source.stem[:80]}{part}-{name[:8]}{Path(name).suffix}"
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        exported.append(await asyncio.to_thread(shutil.copyfile, await files.path(name), target))
    return exported


def _print_json(path: str, content: Content, images: list[Path]) -> None:
    record = {
        "file": path,
        "kind": content.kind,
        "text": content.words,
        "language": content.language,
        "images": [str(image) for image in images],
        "codes": content.codes,
        "notes": content.notes,
        "error": content.error,
    }
    sys.stdout.buffer.write(json_line(record).encode(errors="backslashreplace"))
    sys.stdout.flush()


def _print(path: str, content: Content, images: list[Path]) -> None:
    details = [
        "video" if content.is_video else content.kind,
        content.language,
        content.seconds and f"{content.seconds:.1f} s",
    ]
    say(f"{path} ({', '.join(map(str, filter(None, details)))})", "bold")
    if content.error:
        say(f"  Cannot be read: {content.error}", "red")
    elif content.kind == "voice" and not content.text and not content.is_video:
        say("  Nothing heard.", "dim")
    for note in content.notes:
        say(f"  {note[0].upper()}{note[1:]}.", "dim")
    if content.words:
        say("  " + content.words.replace("\n", "\n  "))
    if content.doubtful:
        say(
            "  The transcript is doubtful." if content.kind == "voice" else "  Most of its text could not be read.",
            "dim",
        )
    elif content.partly_unread:
        say("  Part of its text could not be read.", "dim")
    for image in images:
        say(f"  → {image}", "dim")
