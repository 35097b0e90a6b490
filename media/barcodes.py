"""The QR codes and barcodes in pictures. No model can read these by looking."""

import math

from PIL import Image

MAX_CODES = 20
MAX_CODE_CHARS = 1000
_MAX_PIXELS = 16_000_000


class Barcodes:
    """Those of one file, each once."""

    def __init__(self) -> None:
        self._found: dict[str, None] = {}

    @property
    def lines(self) -> tuple[str, ...]:
        """Such as "QR Code: https://shop.example/r/7"."""
        found = tuple(self._found)
        left_out = len(found) - MAX_CODES
        return (*found[:MAX_CODES], f"cut: further codes, not shown: {left_out}") if left_out > 0 else found

    def scan(self, image: Image.Image) -> None:
        import zxingcpp

        grey = image.convert("L").reduce(math.ceil(math.sqrt(image.width * image.height / _MAX_PIXELS)))
        for code in zxingcpp.read_barcodes(grey):
            text = " ".join(code.text.split())
            shown = text if len(text) <= MAX_CODE_CHARS else f"{text[:MAX_CODE_CHARS]}… (cut)"
            self._found[f"{code.format}: {shown}"] = None
