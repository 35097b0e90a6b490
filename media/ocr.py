"""Read the text in pictures, locally.

RapidOCR finds the lines and reads them. Its bundled model has no Cyrillic, so lines that it is unsure of
go to Tesseract, where that is installed.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from PIL import Image, ImageChops

from midrun.common.telemetry import disable_onnx_telemetry
from midrun.media import tesseract
from midrun.media.errors import MediaError
from midrun.media.images import TILE_OVERLAP
from midrun.media.ocr_doubts import DOUBT

UNREAD = "[unread text]"

_READ_SCORE = 0.7
_SURE_SCORE = 0.97  # "Сумма" read as "CyMMa" still scores 0.96
_MIN_SIDE = 64  # the detector fails on less
_MARGIN = 100
_RUSSIAN_WORD = re.compile("[а-яё]{3}", re.IGNORECASE)
_RUSSIAN_LETTERS = re.compile("[а-яё]{2}", re.IGNORECASE)
_ACCENTED = re.compile("(?![ëËúùüň])[À-ÖØ-öø-ž]")  # without those that ё and й are taken for
_CODE = re.compile(r"\b(?=\w*\d)[0-9A-ZАВЕКМНОРСТХ]+\b")
_LATIN_TWINS = str.maketrans("АВЕКМНОРСТХ", "ABEKMHOPCTX")


@dataclass(frozen=True)
class ImageText:
    text: str
    legible: bool  # False when there is text but most of it could not be read; `text` is then empty
    is_whole: bool = True


@dataclass(frozen=True)
class _Line:
    """A run of text. Its position counts from the top of the item's first picture."""

    crop: Image.Image
    left: float
    right: float
    middle: float
    text: str
    score: float
    is_russian: bool = False

    @property
    def plain(self) -> str:
        return self.text.replace(DOUBT, "")

    @property
    def length(self) -> float:
        """Width in line heights: a measure of how much text there is, read or not."""
        return self.crop.width / self.crop.height

    @property
    def is_read(self) -> bool:
        # The model skips letters that it does not know and stays confident of the rest, so a line
        # also has to hold enough characters for its width.
        filled = sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in self.plain)
        return self.score >= _READ_SCORE and filled >= max(1, 1.2 * self.length - 0.7)

    @property
    def is_sure(self) -> bool:
        return self.is_russian or (self.is_read and self.score >= _SURE_SCORE)

    def is_level_with(self, other: "_Line") -> bool:
        return abs(self.middle - other.middle) < min(self.crop.height, other.crop.height) / 2

    def covers(self, other: "_Line") -> bool:
        return self.is_level_with(other) and self.left < other.right and other.left < self.right


def read_text(pictures: Sequence[Path]) -> ImageText:
    """Read the tiles or pages of one item, as `prepare_image` or `read_document` made them."""
    # Icons and specks are detected too, but they are short.
    lines = [line for line in _with_russian(_all_lines(pictures)) if line.is_read or line.length > 2]
    total = _length(lines)
    read = [line for line in lines if line.is_read]
    if _length(read) < 0.85 * total:
        # So many gaps suggest an unknown alphabet, and then doubtful lines are mere look-alikes.
        read = [line for line in read if line.is_sure]
    unread = total - _length(read)
    if unread > max(total / 2, 4):  # a lone short word, far off in a photo, is not worth a warning
        return ImageText("", legible=False, is_whole=False)
    kept = set(map(id, read))
    text = _lay_out([line if id(line) in kept else replace(line, text=UNREAD) for line in lines])
    return ImageText(text, legible=True, is_whole=UNREAD not in text and DOUBT not in text)


def _length(lines: list[_Line]) -> float:
    return sum(line.length for line in lines)


def _all_lines(pictures: Sequence[Path]) -> list[_Line]:
    lines: list[_Line] = []
    previous = None
    bottom = 0
    for image in map(_open, pictures):
        top = bottom - TILE_OVERLAP if previous and _continues(previous, image) else bottom
        found = _find_lines(image, top)
        if top < bottom:
            # Each tile gives the lines on its side of the seam, well away from its cut edge.
            # Both may see a line on the seam itself.
            seam, leeway = top + TILE_OVERLAP / 2, 10
            lines = [line for line in lines if line.middle < seam + leeway]
            found = [
                line for line in found if line.middle > seam - leeway and not any(kept.covers(line) for kept in lines)
            ]
        lines += found
        previous, bottom = image, top + image.height
    return lines


def _open(path: Path) -> Image.Image:
    try:
        with Image.open(path, formats=["JPEG", "PNG"]) as image:
            return image.convert("RGB")
    except Exception as error:  # decoders raise nearly every built-in type on a bad file
        raise MediaError("the image is missing or damaged") from error


def _continues(upper: Image.Image, lower: Image.Image) -> bool:
    """Tell tiles from pages: tiles repeat a strip, apart from JPEG noise."""
    if upper.width != lower.width or min(upper.height, lower.height) < 2 * TILE_OVERLAP:
        return False
    end = upper.crop((0, upper.height - TILE_OVERLAP, upper.width, upper.height))
    start = lower.crop((0, 0, lower.width, TILE_OVERLAP))
    return max(ImageChops.difference(end, start).convert("L").reduce(2).tobytes()) < 40


def _find_lines(image: Image.Image, top: int) -> list[_Line]:
    disable_onnx_telemetry()
    from midrun.media.ocr_models import find_lines  # It is slow to import, and many servers read no picture.

    x, y, right, bottom = _content_box(image)
    return [
        _Line(
            crop=found.crop,
            left=x + float(found.corners[:, 0].min()),
            right=x + float(found.corners[:, 0].max()),
            middle=top + y + float(found.corners[:, 1].mean()),
            text=found.text,
            score=found.score,
        )
        for found in find_lines(image.crop((x, y, max(right, x + _MIN_SIDE), max(bottom, y + _MIN_SIDE))))
    ]


def _content_box(image: Image.Image) -> tuple[int, int, int, int]:
    """Leave out wide blank margins: the detector misses a lone line on a large empty page."""
    grey = image.convert("L")
    ink = ImageChops.difference(grey, Image.new("L", grey.size, grey.getpixel((0, 0))))
    left, top, right, bottom = ink.point(lambda level: level > 8).getbbox() or (0, 0, 0, 0)
    return (
        max(0, left - _MARGIN),
        max(0, top - _MARGIN),
        min(image.width, right + _MARGIN),
        min(image.height, bottom + _MARGIN),
    )


def _with_russian(lines: list[_Line]) -> list[_Line]:
    """Try the doubtful lines as Russian; if some are, try the others too, which may be look-alikes."""
    if not tesseract.languages():
        return lines
    sure = [line for line in lines if line.is_sure and DOUBT not in line.text]
    doubtful = [line for line in lines if not line.is_sure or DOUBT in line.text]
    long = _retry([line for line in doubtful if line.length > 1.5], _RUSSIAN_LETTERS)  # Most others are icons.
    if not any(_RUSSIAN_WORD.search(line.text) for line in long):
        return lines
    short = _retry([line for line in doubtful if line.length <= 1.5], _RUSSIAN_LETTERS)
    return long + short + _retry(sure, _RUSSIAN_WORD)


def _retry(lines: list[_Line], evidence: re.Pattern[str]) -> list[_Line]:
    """Take Tesseract's reading of each line where it is confident and holds the `evidence` of Russian."""
    readings = tesseract.read_lines([line.crop for line in lines])
    return [
        replace(line, text=_mend_numbers(text, line.plain), score=score, is_russian=True)
        if score >= _READ_SCORE and evidence.search(text) and not _is_plainly_latin(line, text, score)
        else line
        for line, (text, score) in zip(lines, readings, strict=True)
    ]


def _is_plainly_latin(line: _Line, russian: str, russian_score: float) -> bool:
    """Tesseract turns "Mail" into "Май". Only Cyrillic capitals, or skipped letters, fool RapidOCR fully."""
    if line.score >= _SURE_SCORE and len(set(_ACCENTED.findall(line.plain))) > 1:  # Tesseract was given no Polish.
        return True
    if line.plain.isupper() or len(russian) > len(line.plain) + 1:
        return False
    is_one_word = line.plain.isalpha() and line.plain.istitle()
    return line.score >= (russian_score if is_one_word else 0.99)


def _mend_numbers(russian: str, latin: str) -> str:
    # Tesseract has no rouble sign and may read it as one more digit. RapidOCR skips it or reads a P.
    for amount in re.findall(r"(\d+) [Pp]\b", latin):
        russian = re.sub(rf"\b{amount} ?[\dPР?](?!\w)", f"{amount} ₽", russian)
    numbers = re.findall(r"\d{2,}", latin)
    for number in re.findall(r"\d{3,}", russian):
        if number not in numbers and number[:-1] in numbers:
            russian = russian.replace(number, number[:-1])
    # An order code such as A54 looks the same in both alphabets, and is looked up in Latin.
    return _CODE.sub(lambda code: code[0].translate(_LATIN_TWINS), russian)


def _lay_out(lines: list[_Line]) -> str:
    """Put lines of one level on one row, so that a label stays beside its value."""
    rows: list[list[_Line]] = []
    for line in sorted(lines, key=lambda line: line.middle):
        if rows and rows[-1][0].is_level_with(line):
            rows[-1].append(line)
        else:
            rows.append([line])
    return "\n".join("  ".join(line.text for line in sorted(row, key=lambda line: line.left)) for row in rows)
