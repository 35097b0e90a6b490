"""Whatever is done to a file, it is either read or refused with a MediaError, and nothing is printed."""

import random

import pytest

from midrun.media.documents import read_document
from midrun.media.errors import MediaError
from midrun.media.images import MAX_SIDE, prepare_image, silence_decoders
from midrun.media.kinds import detect
from midrun.media.video import read_frames, tracks_of
from tests.media.helpers import (
    CASES,
    PUBLIC_IMAGES,
    docx_bytes,
    image_bytes,
    needs_public_images,
    page_of,
    pdf_bytes,
)


def damaged(data: bytes, rng: random.Random) -> bytes:
    if rng.random() < 0.3:
        return data[: rng.randrange(len(data))]
    result = bytearray(data)
    for _ in range(rng.randint(1, 6)):
        result[rng.randrange(min(len(data), rng.choice([200, len(data)])))] = rng.randrange(256)
    return bytes(result)


@pytest.fixture
def check_damage(stored, capfd, recwarn):
    silence_decoders()

    def check(data: bytes, rounds: int) -> None:
        rng = random.Random(4)
        for _ in range(rounds):
            path = stored(damaged(data, rng))
            try:
                kind = detect(path)
                if kind == "image":
                    assert all(max(tile.width, tile.height) <= MAX_SIDE for tile in prepare_image(path))
                elif kind == "document":
                    assert read_document(path).text
                elif tracks_of(path).has_picture:
                    assert read_frames(path).pictures
            except MediaError as error:
                assert str(error).startswith("the ")
        assert capfd.readouterr() == ("", "")
        assert not [str(warning.message) for warning in recwarn if "PIL" not in warning.filename]

    return check


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("JPEG", {"progressive": True}),
        ("PNG", {}),
        ("WEBP", {}),
        ("AVIF", {}),
        ("BMP", {}),
        ("GIF", {"save_all": True, "append_images": [page_of(["Two"], width=90)]}),
        ("TIFF", {"compression": "tiff_lzw"}),
    ],
)
def test_images(check_damage, format, options):
    check_damage(image_bytes(page_of(["One"], width=90), format, **options), rounds=30)


@needs_public_images
def test_heic(check_damage):
    check_damage((PUBLIC_IMAGES / "photos/iphone11_gps_p3.heic").read_bytes(), rounds=5)


def test_pdf(check_damage):
    check_damage(pdf_bytes("Invoice", page_of(["Scan"])), rounds=8)


def test_docx(check_damage):
    check_damage(docx_bytes(), rounds=15)


@pytest.mark.parametrize(
    "name", ["libreoffice.xls", "libreoffice.ods", "order.xlsx", "order.eml", "chromium.mhtml", "chromium_screen.webm"]
)
def test_other_formats(check_damage, name):
    check_damage((CASES / name).read_bytes(), rounds=5)


def test_plain_text(check_damage):
    check_damage("Заказ;Товар\n2031;Чайный набор\n".encode("utf-16"), rounds=60)
