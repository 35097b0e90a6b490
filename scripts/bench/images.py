"""Measure photo speed against plain Pillow, and how much of a screenshot's text is read, and how fast.

python -m scripts.bench.images FOLDER [--only speed|text]

FOLDER is searched for JPEGs of about 8 to 12 megapixels; its screenshots/ holds the screenshots.
"""

import argparse
import io
import re
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from statistics import median

from PIL import Image, ImageOps
from rapidocr import RapidOCR
from rapidocr.utils.output import RapidOCROutput

from midrun.media.images import MAX_SIDE, prepare_image
from midrun.media.ocr import read_text

ROUNDS = 15


def plain_pillow(path: Path) -> tuple[int, int]:
    image = ImageOps.exif_transpose(Image.open(path))
    image.thumbnail((MAX_SIDE, MAX_SIDE), Image.Resampling.LANCZOS)
    image.save(io.BytesIO(), "JPEG", quality=85)
    return image.size


def milliseconds(work: Callable[[Path], object], path: Path) -> float:
    start = time.perf_counter()
    work(path)
    return (time.perf_counter() - start) * 1000


def is_large_jpeg(path: Path) -> bool:
    try:
        with Image.open(path, formats=["JPEG"]) as image:
            return 7.9e6 < image.width * image.height < 12.6e6
    except OSError:
        return False


def report_speed(folder: Path) -> None:
    print(f"| Photo | Output | Plain Pillow, ms | midrun, ms | Speed-up (medians of {ROUNDS}) |")
    print("|---|---|---|---|---|")
    for path in filter(is_large_jpeg, sorted(folder.rglob("*"))):
        [picture] = prepare_image(path)
        if (picture.width, picture.height) != plain_pillow(path):
            raise SystemExit(f"{path}: the output sizes differ")
        # Taking turns gives both the same share of any other load on the machine.
        rounds = [(milliseconds(plain_pillow, path), milliseconds(prepare_image, path)) for _ in range(ROUNDS)]
        plain, ours = map(median, zip(*rounds, strict=True))
        size = f"{picture.width}x{picture.height}"
        print(f"| {path.name} | {size} | {plain:.0f} | {ours:.0f} | {plain / ours:.1f}x |")
    print()


def words(text: str) -> Counter[str]:
    """Single characters are left out: most are icons taken for letters."""
    return Counter(re.findall(r"\w{2,}", text.lower()))


def report_text(folder: Path) -> None:
    # The baseline is stock RapidOCR, allowed to see the original at its full size.
    stock = RapidOCR(params={"Global.log_level": "critical", "Global.max_side_len": 10_000})
    print("| Screenshot | Pictures | Words in the original | Found after normalizing | Share | Stock, s | midrun, s |")
    print("|---|---|---|---|---|---|---|")
    total = total_found = 0
    all_stock = all_ours = 0.0
    stock(first := min((folder / "screenshots").iterdir()))  # Both load their models at first use.
    read_text([first])
    for path in sorted((folder / "screenshots").iterdir()):
        began = time.perf_counter()
        result = stock(Image.open(path).convert("RGB"))
        stock_seconds, began = time.perf_counter() - began, time.perf_counter()
        assert isinstance(result, RapidOCROutput)
        original = words(" ".join(result.txts or ()))
        with tempfile.TemporaryDirectory() as scratch:
            tiles = []
            for index, picture in enumerate(prepare_image(path)):
                tiles.append(Path(scratch, str(index)))
                tiles[-1].write_bytes(picture.data)
            found = (original & words(read_text(tiles).text)).total()
        seconds = time.perf_counter() - began
        counts = f"{len(tiles)} | {original.total()} | {found} | {found / original.total():.1%}"
        print(f"| {path.name} | {counts} | {stock_seconds:.2f} | {seconds:.2f} |")
        all_stock, all_ours = all_stock + stock_seconds, all_ours + seconds
        total += original.total()
        total_found += found
    print(f"| All | | {total} | {total_found} | {total_found / total:.1%} | {all_stock:.1f} | {all_ours:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=["speed", "text"])
    arguments = parser.parse_args()
    if arguments.only != "text":
        report_speed(arguments.folder)
    if arguments.only != "speed":
        report_text(arguments.folder)


if __name__ == "__main__":
    main()
