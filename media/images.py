"""Any photo or screenshot in, small upright sRGB pictures without metadata out."""

import ctypes
import io
import logging
import math
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import cast

from PIL import ExifTags, Image, ImageSequence, JpegImagePlugin

from midrun.media import colors
from midrun.media.errors import MediaError, parsing
from midrun.media.size_limits import check_size, read_head

MAX_IMAGE_BYTES = 200_000_000
MAX_CAMERA_PIXELS = 250_000_000
MAX_OTHER_PIXELS = 100_000_000
MAX_INPUT_SIDE = 100_000
MAX_TIFF_PAGES = 20

MAX_SIDE = 1568
MAX_PICTURE_BYTES = 1_000_000
MAX_TILES = 10
TILE_OVERLAP = 160

# Pillow knows dozens more, some of which start outside programs.
_FORMATS = ["PNG", "WEBP", "GIF", "TIFF", "BMP", "AVIF"]
_CAMERA_FORMATS = {"JPEG", "MPO", "HEIF"}
_ANIMATED_FORMATS = {"GIF", "WEBP", "PNG", "AVIF"}
_PHOTO_PIXELS = 6_000_000  # a camera file above this is taken for a photo; screens have fewer
_HUGE_PIXELS = 30_000_000
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

Inspect = Callable[[Image.Image], None]
"""Is given each page as it was decoded, before it is shrunk."""

_one_huge_image = threading.Lock()  # each can take a gigabyte while it is decoded


@dataclass(frozen=True)
class Picture:
    data: bytes
    mime: str
    width: int
    height: int

    @property
    def suffix(self) -> str:
        return ".png" if self.mime == "image/png" else ".jpg"


def prepare_image(path: Path, inspect: Inspect | None = None) -> list[Picture]:
    """Return one picture, the overlapping tiles of a tall screenshot from the top down, or a TIFF's pages."""
    head = read_head(path, 64)
    check_size(path, MAX_IMAGE_BYTES, "image")
    if head[40:44] == b" EMF" or head.startswith((b"\xd7\xcd\xc6\x9a", b"<svg", b"<?xml")):
        raise MediaError("the image is a vector drawing, which is not supported")
    with parsing("image"):
        try:
            with _open(path, head[:32]) as source:
                return [picture for page in _pages(source) for picture in _prepare_page(page, inspect)]
        except Image.DecompressionBombError as error:
            raise _too_many_pixels(MAX_OTHER_PIXELS) from error


def silence_decoders() -> None:
    """For a process that is midrun's own. What Pillow says about odd files, we say in MediaError."""
    warnings.filterwarnings("ignore", module=r"PIL\.")
    logging.getLogger("PIL").setLevel(logging.CRITICAL)
    with suppress(OSError, AttributeError):  # libtiff writes to standard error, and Pillow has no switch for it
        ctypes.CDLL(Image.core.__file__).TIFFSetErrorHandler(None)  # type: ignore[attr-defined]


def _pages(source: Image.Image) -> Iterator[Image.Image]:
    """A TIFF can be a scan or fax of several pages."""
    yield source
    if source.format != "TIFF":
        return
    for number, page in enumerate(islice(ImageSequence.Iterator(source), 1, None), 2):
        if number > MAX_TIFF_PAGES:
            raise MediaError(f"the TIFF has more than {MAX_TIFF_PAGES} pages")
        is_thumbnail = page.getexif().get(ExifTags.Base.NewSubfileType, 0) & 1
        if not is_thumbnail:
            yield page


def _prepare_page(source: Image.Image, inspect: Inspect | None) -> list[Picture]:
    _check_pixels(source)
    pixels = source.width * source.height
    is_photo = source.format in _CAMERA_FORMATS and pixels > _PHOTO_PIXELS
    with _one_huge_image if pixels > _HUGE_PIXELS else nullcontext():
        image = _normalize(source, is_photo, inspect)
    return [encode(tile, is_photo) for tile in _tiles(image)]


def encode(image: Image.Image, is_photo: bool = False) -> Picture:
    """Encode an RGB image of at most MAX_SIDE a side, in under MAX_PICTURE_BYTES."""
    image.info = {}  # Pillow would copy the profile and comments from here
    if not is_photo and _has_flat_background(image):
        picture = _save(image, "png", compress_level=3)
        if len(picture.data) < MAX_PICTURE_BYTES:
            return picture
    # Coloured small text needs colour at full resolution; a photo does not.
    quality, subsampling = (85, "4:2:0") if is_photo else (90, "4:4:4")
    while True:
        picture = _save(image, "jpeg", quality=quality, subsampling=subsampling)
        if len(picture.data) < MAX_PICTURE_BYTES:
            return picture
        quality -= 10


def _open(path: Path, head: bytes) -> Image.Image:
    """Camera formats go round `Image.open`, whose pixel limit is the host program's and refuses a 200 MP photo."""
    if head.startswith(b"\xff\xd8\xff"):
        return JpegImagePlugin.jpeg_factory(path)  # type: ignore[arg-type]
    if head[4:8] == b"ftyp" and b"avif" not in head and b"avis" not in head:
        from pi_heif import HeifImageFile

        return cast(Image.Image, HeifImageFile(path))
    return Image.open(path, formats=_FORMATS)


def _check_pixels(source: Image.Image) -> None:
    limit = MAX_CAMERA_PIXELS if source.format in _CAMERA_FORMATS else MAX_OTHER_PIXELS
    if source.width * source.height > limit:
        raise _too_many_pixels(limit)
    if max(source.size) > MAX_INPUT_SIDE:
        raise MediaError(f"the image has a side of more than {MAX_INPUT_SIDE} pixels")


def _too_many_pixels(limit: int) -> MediaError:
    return MediaError(f"the image has more than {limit // 1_000_000} megapixels")


def _normalize(source: Image.Image, is_photo: bool, inspect: Inspect | None) -> Image.Image:
    """Shrink first, so that colour conversion and rotation touch few pixels."""
    if source.format == "TIFF":
        source.load()  # turns the image upright and drops the tag
    orientation = _orientation(source)
    size = _output_size(source, sideways=orientation >= 5)
    if is_photo:
        source.draft(None, size)  # a JPEG then decodes at 1/2, 1/4 or 1/8 scale
    image = colors.flatten(_best_frame(source))
    if inspect:
        inspect(image)
    if image.size != size:
        # Lanczos keeps small text crisp. On a photo Hamming looks the same in half the time.
        resample = Image.Resampling.HAMMING if is_photo else Image.Resampling.LANCZOS
        image = image.resize(size, resample, reducing_gap=3)
    image = colors.to_srgb(image, source.info.get("icc_profile"))
    if orientation in _UPRIGHT:
        return image.transpose(_UPRIGHT[orientation])
    return image.copy() if image is source else image


def _orientation(source: Image.Image) -> int:
    try:
        orientation = source.getexif().get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError):  # broken EXIF does not spoil the pixels
        return 1
    return int(orientation) if orientation in _UPRIGHT else 1


def _output_size(source: Image.Image, sideways: bool) -> tuple[int, int]:
    """Return the size to shrink to, before rotation. It is taller than MAX_SIDE only if tiles are due."""
    width, height = source.size[::-1] if sideways else source.size
    # No phone screen is longer than 2.5 widths or 3300 pixels: more than that was scrolled.
    scrolled = height > 2.5 * width or (source.format not in _CAMERA_FORMATS and height > max(3300, 1.8 * width))
    max_height = MAX_TILES * (MAX_SIDE - TILE_OVERLAP) + TILE_OVERLAP if scrolled else MAX_SIDE
    scale = min(1, MAX_SIDE / width, max_height / height)
    return max(1, round(source.width * scale)), max(1, round(source.height * scale))


def _best_frame(source: Image.Image) -> Image.Image:
    """Return the most detailed of an animation's early frames, since many start blank."""
    if source.format not in _ANIMATED_FORMATS or not getattr(source, "is_animated", False):
        return source
    count = max(1, min(60, _HUGE_PIXELS // (source.width * source.height)))
    frames = enumerate(map(_checked_copy, islice(ImageSequence.Iterator(source), count)))
    return max((frame.entropy(), index, frame) for index, frame in frames)[2]


def _checked_copy(frame: Image.Image) -> Image.Image:
    _check_pixels(frame)  # a later GIF frame can enlarge the canvas
    return frame.convert("RGBA")


def _tiles(image: Image.Image) -> list[Image.Image]:
    """Cut into tiles of like height, each sharing exactly TILE_OVERLAP rows with the next."""
    if image.height <= MAX_SIDE:
        return [image]
    span = image.height - TILE_OVERLAP
    count = math.ceil(span / (MAX_SIDE - TILE_OVERLAP))
    return [
        image.crop((0, span * index // count, image.width, span * (index + 1) // count + TILE_OVERLAP))
        for index in range(count)
    ]


def _has_flat_background(image: Image.Image) -> bool:
    """Screenshots and drawings have one exact colour over a large share; photos have noise."""
    sample = image.resize((64, 64), Image.Resampling.NEAREST)
    return max(count for count, _ in sample.getcolors(64 * 64) or []) > 64 * 64 / 4


def _save(image: Image.Image, format: str, **options: int | str) -> Picture:
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return Picture(buffer.getvalue(), f"image/{format}", image.width, image.height)
