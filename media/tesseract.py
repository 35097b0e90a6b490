"""Read single lines of Russian with the Tesseract program, where it is installed."""

import csv
import io
import os
import subprocess
from collections.abc import Sequence
from functools import cache
from statistics import fmean

from PIL import Image, ImageOps, ImageStat

_LINE_HEIGHT = 48
_MAX_SECONDS = 120


@cache
def languages() -> str:
    """Return Tesseract's languages to read with, or "" if it or its Russian data is absent."""
    installed = _run(["--list-langs"]).split()
    if "rus" not in installed:
        return ""
    return "rus+eng" if "eng" in installed else "rus"


def read_lines(lines: Sequence[Image.Image]) -> list[tuple[str, float]]:
    """Return the text of each cut-out line, with a confidence from 0 to 1."""
    if not lines:
        return []
    # As pages of one TIFF, all the lines share one start of the program.
    first, *rest = map(_dark_on_light, lines)
    tiff = io.BytesIO()
    first.save(tiff, "TIFF", save_all=True, append_images=rest)
    table = _run(["stdin", "stdout", "-l", languages(), "--psm", "7", "tsv"], tiff.getvalue())
    words: list[list[tuple[str, float]]] = [[] for _ in lines]
    for row in csv.DictReader(io.StringIO(table), delimiter="\t", quoting=csv.QUOTE_NONE):
        if word := row["text"].strip():
            words[int(row["page_num"]) - 1].append((word, float(row["conf"]) / 100))
    return [_join(line) for line in words]


def _join(words: list[tuple[str, float]]) -> tuple[str, float]:
    if not words:
        return "", 0
    texts, confidences = zip(*words, strict=True)
    return " ".join(texts), fmean(confidences, [len(text) for text in texts])


def _dark_on_light(line: Image.Image) -> Image.Image:
    size = (max(1, line.width * _LINE_HEIGHT // line.height), _LINE_HEIGHT)
    grey = ImageOps.autocontrast(line.convert("L")).resize(size, Image.Resampling.BICUBIC)
    stat = ImageStat.Stat(grey)
    background = stat.median[0]
    if background < stat.mean[0]:
        grey, background = ImageOps.invert(grey), 255 - background
    return ImageOps.expand(grey, 12, background)


def _run(arguments: list[str], data: bytes = b"") -> str:
    """Return the program's output, or "" if it fails: the lines then count as unread."""
    try:
        return subprocess.run(
            ["tesseract", *arguments],
            input=data,
            env=os.environ | {"OMP_THREAD_LIMIT": "1"},
            capture_output=True,
            timeout=_MAX_SECONDS,
            check=True,
        ).stdout.decode(errors="replace")
    except (OSError, subprocess.SubprocessError):
        return ""
