"""Bring any pixel format and colour profile to opaque 8-bit sRGB."""

import io
from functools import lru_cache
from itertools import product

from PIL import Image, ImageChops, ImageCms, ImageStat


def flatten(image: Image.Image) -> Image.Image:
    """Return the image as opaque 8-bit L, RGB or CMYK, still in its own colour space."""
    if image.mode.startswith(("I", "F")):
        return _to_eight_bits(image)
    if image.has_transparency_data:
        return _on_background(image if image.mode == "RGBA" else image.convert("RGBA"))
    if image.mode in ("L", "RGB", "CMYK"):
        return image
    return image.convert("L" if image.mode == "1" else "RGB")


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Convert a flattened image to RGB. Without a usable profile its values are taken as sRGB."""
    transform = _transform(profile, image.mode) if profile else None
    if transform:
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


def _to_eight_bits(image: Image.Image) -> Image.Image:
    # Pillow's convert clips deep grey at 255 instead of scaling it.
    deep = image.convert("F")
    white = 65535 if image.mode.startswith("I;16") else max(1.0, *map(float, deep.getextrema()))  # type: ignore[arg-type]
    return deep.point(lambda value: value * (255 / white)).convert("L")


def _on_background(image: Image.Image) -> Image.Image:
    alpha = image.getchannel("A")
    # A white logo or caption would vanish on white.
    is_light = alpha.getbbox() and ImageStat.Stat(image.convert("L"), alpha).mean[0] > 230
    background = Image.new("RGB", image.size, "#404040" if is_light else "white")
    background.paste(image, mask=alpha)
    return background


@lru_cache(maxsize=8)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        # Without its pixel cache, a transform can be shared between threads.
        transform = ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except ImageCms.PyCMSError:
        return None
    return None if mode == "RGB" and _changes_nothing(transform) else transform


def _changes_nothing(transform: ImageCms.ImageCmsTransform) -> bool:
    """Most profiles are sRGB under some name, and applying one costs as much as decoding the photo."""
    swatches = bytes(level for color in product((32, 96, 160, 224), repeat=3) for level in color)
    probe = Image.frombytes("RGB", (64, 1), swatches)
    return max(ImageChops.difference(probe, transform.apply(probe)).tobytes()) <= 2
