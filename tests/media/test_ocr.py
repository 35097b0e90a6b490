import pytest
from PIL import Image, ImageDraw, ImageFont

from midrun.media import tesseract
from midrun.media.documents import read_document
from midrun.media.errors import MediaError
from midrun.media.images import prepare_image
from midrun.media.ocr import ImageText, read_text
from tests.media.helpers import CASES, PUBLIC_IMAGES, SAMPLES, image_bytes, needs_public_images, page_of, pdf_bytes

pytestmark = pytest.mark.models

needs_russian = pytest.mark.skipif(not tesseract.languages(), reason="Tesseract with Russian is not installed")


@pytest.fixture
def read(stored):
    def normalize_and_read(source):
        path = stored(image_bytes(source, "PNG")) if isinstance(source, Image.Image) else source
        return read_text([stored(picture.data) for picture in prepare_image(path)])

    return normalize_and_read


@pytest.fixture
def russian_form():
    try:
        font = ImageFont.truetype("DejaVuSans.ttf", 20)
    except OSError:
        pytest.skip("the DejaVu font is not installed")
    text = "Оплата картой не прошла\nНомер заказа 2048\nСумма: 1500 ₽\nОТМЕНА\nСмартфон Galaxy A54\nMail\nCopy"
    image = Image.new("RGB", (400, 350), "#111")
    ImageDraw.Draw(image).text((20, 20), text, "#ccc", font, spacing=24)
    return image, text


def test_screenshot_keeps_labels_beside_values(read, capfd):
    result = read(SAMPLES / "order-1042.png")
    assert result.legible
    assert "Order 1042\nGlass teapot\nStatus  Shipped" in result.text
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("size", [(1, 1), (1568, 3), (300, 200)])
def test_no_text(read, size):
    assert read(Image.new("RGB", size, "teal")) == ImageText("", legible=True)


def test_lone_line_on_a_large_page(read):
    page = Image.new("RGB", (1100, 1500), "white")
    page.paste(page_of(["Order 1042"]))
    assert read(page).text == "Order 1042"


def test_narrow_crop(read):
    assert read(page_of(["Order 1042"], width=180, pitch=32, margin=2)).text == "Order 1042"


# At these pitches a line falls on the seam between the tiles, beside it, and across a tile's edge.
@pytest.mark.parametrize("pitch", [53, 54, 55])
def test_lines_in_tile_overlaps_appear_once_and_true_repeats_stay(read, pitch):
    lines = [f"Parcel {100 + index // 2}" for index in range(33 + pitch % 2)]
    assert read(page_of(lines, width=220, pitch=pitch)).text.splitlines() == lines


def test_jpeg_tiles_are_joined_too(stored):
    lines = [f"Parcel {100 + index}" for index in range(14)]
    page = page_of(lines, width=220)
    tiles = [page.crop((0, 0, 220, 453)), page.crop((0, 293, 220, page.height))]
    paths = [stored(image_bytes(tile, "JPEG", quality=70)) for tile in tiles]
    assert read_text(paths).text.splitlines() == lines


def test_scanned_pages_are_read_whole_and_in_order(stored):
    pdf = pdf_bytes(page_of(["Invoice 77", "First page"]), page_of(["Invoice 77", "Second page"]))
    pages = [stored(page.data) for page in read_document(stored(pdf)).pictures]
    assert read_text(pages).text == "Invoice 77\nFirst page\nInvoice 77\nSecond page"


@needs_russian
def test_russian_screenshot(read):
    assert "Juniper & Kettle\nЗаказ 2031\nЧайный набор\nСтатус  Доставлен" in read(SAMPLES / "order-2031-ru.png").text


@needs_russian
def test_russian_look_alikes_and_latin_codes(read, russian_form):
    image, text = russian_form
    assert read(image).text == text


def test_russian_screenshot_without_tesseract_is_illegible(read, without_tesseract):
    assert read(SAMPLES / "order-2031-ru.png") == ImageText("", legible=False, is_whole=False)


def test_look_alikes_are_not_passed_off_as_text(read, russian_form, without_tesseract):
    assert read(russian_form[0]) == ImageText("", legible=False, is_whole=False)


def test_unread_line_is_marked_in_its_place(read, without_tesseract):
    result = read(CASES / "receipt_one_russian_line.png")
    assert ("09:30\n[unread text]\nTotal" in result.text, result.is_whole) == (True, False)


@pytest.fixture
def names():
    try:
        font = ImageFont.truetype("DejaVuSans.ttf", 22)
    except OSError:
        pytest.skip("the DejaVu font is not installed")
    text = "Recipient: Nguyễn\nName: Łukasz Żółć\nDelivered to the front desk, signed by Иван\nOrder 1042 was shipped"
    image = Image.new("RGB", (700, 240), "white")
    ImageDraw.Draw(image).text((20, 20), text, "black", font, spacing=26)
    return image


def test_words_that_lose_letters_are_marked(read, names, without_tesseract):
    result = read(names)
    assert [line.endswith("[?]") for line in result.text.splitlines()] == [True, False, True, False]
    assert (result.text.count("[?]"), result.is_whole) == (2, False)


@needs_russian
def test_a_russian_name_is_read_and_a_polish_one_is_left_alone(read, names):
    text = read(names).text
    assert ("Иван" in text, "Name: Łukasz Żółć" in text) == (True, True)


@needs_public_images
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("receipts/contoso_photo_jpeg_named.png", "Total  $2,516.28"),
        ("screenshots/ios_light_progressive.jpg", "Messages  Mail  Discord"),  # not taken for Russian
        ("screenshots/android_light_messages.jpg", "root on heckel.io from 12.25.86.1"),
    ],
)
def test_real_pictures(read, name, expected):
    assert expected in read(PUBLIC_IMAGES / name).text


def test_damaged_picture(stored):
    with pytest.raises(MediaError, match="missing or damaged"):
        read_text([stored(b"not a picture")])
