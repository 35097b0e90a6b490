"""Find the words that the recognizer got wrong for want of a letter.

It skips a letter that it does not know, or takes it for another, and stays confident of the line as a whole:
"Nguyễn" comes out as "Nguyn" with a score of 0.99.
"""

import unicodedata
from collections.abc import Sequence
from itertools import groupby, pairwise

from PIL import Image, ImageOps, ImageStat

DOUBT = "[?]"

_SURE_LETTER = 0.55
_INK_LEVEL = 90  # of 255. It is low, since letters that run together do no harm here and one that falls apart does.
_LETTER_WIDTH = 0.2  # in line heights; punctuation and specks are narrower

Span = tuple[int, int]


def mark_doubts(text: str, crop: Image.Image, places: Sequence[float], scores: Sequence[float]) -> str:
    """`places` and `scores` are the x and the confidence of each character that is not a space."""
    words = text.split()
    if not words or len(places) != len("".join(words)):
        return " ".join(words)
    shapes = _shapes(crop)
    marked = []
    first, left = 0, 0.0
    for word in words:
        after = first + len(word)
        right = _widest_gap(shapes, places[after - 1], places[after]) if after < len(places) else crop.width
        letters = sum(left <= start < right and end - start >= _LETTER_WIDTH * crop.height for start, end in shapes)
        is_unsure = any(
            score < _SURE_LETTER for char, score in zip(word, scores[first:], strict=False) if char.isalnum()
        )
        # A Chinese or Japanese character is often several shapes side by side.
        lacks_letters = letters > len(word) and all(unicodedata.east_asian_width(char) not in "WF" for char in word)
        marked.append(word + DOUBT * (is_unsure or lacks_letters))
        first, left = after, right
    return " ".join(marked)


def _shapes(crop: Image.Image) -> list[Span]:
    """The stretches of the line that hold ink."""
    grey = ImageOps.autocontrast(crop.convert("L"))
    stat = ImageStat.Stat(grey)
    ink = ImageOps.invert(grey) if stat.median[0] > stat.mean[0] else grey
    columns, _ = ink.point(lambda level: level > _INK_LEVEL).getprojection()
    runs = (list(run) for has_ink, run in groupby(range(crop.width), columns.__getitem__) if has_ink)
    return [(run[0], run[-1] + 1) for run in runs]


def _widest_gap(shapes: list[Span], left: float, right: float) -> float:
    gaps = [(end, start) for (_, end), (start, _) in pairwise(shapes) if start > left and end < right]
    return sum(max(gaps, key=lambda gap: gap[1] - gap[0], default=(left, right))) / 2
