import json
import random

import pytest
from PIL import ExifTags, Image, ImageChops, ImageCms, ImageOps, ImageStat

from midrun.media.errors import MediaError
from midrun.media.images import MAX_PICTURE_BYTES, MAX_SIDE, MAX_TILES, TILE_OVERLAP, prepare_image
from midrun.media.kinds import detect
from tests.media.helpers import PUBLIC_IMAGES, image_bytes, needs_public_images, opened, png_claiming

METADATA = {"exif", "icc_profile", "xmp", "comment", "mp", "photoshop"}


@pytest.fixture
def prepared(stored):
    def prepare(image, format, **options):
        [picture] = prepare_image(stored(image_bytes(image, format, **options)))
        return opened(picture)

    return prepare


def quadrants(size=(120, 80)):
    image = Image.new("RGB", (2, 2))
    image.putdata([(200, 30, 30), (30, 200, 30), (30, 30, 200), (220, 220, 220)])
    return image.resize(size, Image.Resampling.NEAREST)


def distance(first, second):
    assert first.size == second.size
    return max(ImageStat.Stat(ImageChops.difference(first, second)).mean)


def check_fit_to_send(picture):
    image = opened(picture)
    assert (image.size, image.get_format_mimetype()) == ((picture.width, picture.height), picture.mime)
    assert image.mode == "RGB"
    assert max(image.size) <= MAX_SIDE
    assert len(picture.data) < MAX_PICTURE_BYTES
    assert not METADATA & set(image.info)
    assert not image.getexif()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_comes_out_upright(prepared, format, orientation):
    image = quadrants()
    image.getexif()[ExifTags.Base.Orientation] = orientation
    upright = ImageOps.exif_transpose(image)
    assert distance(prepared(image, format, exif=image.getexif()), upright) < 6


def test_large_sideways_photo_is_shrunk_and_stripped(stored):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSAreaInformation] = b"secret place"
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    data = image_bytes(quadrants((4000, 3000)), "JPEG", exif=exif, comment="secret", xmp=b"secret", icc_profile=profile)
    [picture] = prepare_image(stored(data))
    check_fit_to_send(picture)
    assert b"secret" not in picture.data
    assert distance(opened(picture), quadrants((1568, 1176)).rotate(-90, expand=True)) < 3


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_broken_exif_or_profile_does_not_spoil_the_image(prepared, format):
    result = prepared(quadrants(), format, exif=b"Exif\0\0nonsense here", icc_profile=b"nonsense")
    assert distance(result, quadrants()) < 6


@pytest.mark.parametrize(
    ("mode", "format"), [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("P", "GIF"), ("P", "BMP"), ("RGBA", "PNG")]
)
def test_color_modes(prepared, mode, format):
    assert distance(prepared(quadrants().convert(mode, palette=Image.Palette.ADAPTIVE), format), quadrants()) < 6


@pytest.mark.parametrize(
    ("mode", "format", "grey"), [("I;16", "PNG", 32896), ("I;16B", "TIFF", 32896), ("F", "TIFF", 0.503)]
)
def test_deep_grey_is_scaled_not_clipped(prepared, mode, format, grey):
    assert prepared(Image.new(mode, (8, 8), grey), format).getpixel((0, 0)) == pytest.approx((128,) * 3, abs=1)


@pytest.mark.parametrize("ink", [0, 255])
def test_dark_and_light_marks_on_transparency_stay_visible(prepared, ink):
    image = Image.new("RGBA", (40, 40), (ink, ink, ink, 0))
    image.paste((ink, ink, ink, 255), (10, 10, 30, 30))
    result = prepared(image, "PNG").convert("L")
    assert result.getpixel((20, 20)) == ink
    assert abs(result.getpixel((0, 0)) - ink) > 150


@pytest.mark.parametrize("format", ["GIF", "WEBP", "PNG"])
def test_animation_that_starts_blank(prepared, format):
    blank = Image.new("RGB", (120, 80), "white")
    result = prepared(blank, format, save_all=True, append_images=[quadrants(), blank])
    assert distance(result, quadrants()) < 6


def test_noise_still_fits_the_byte_limit(stored):
    noise = Image.frombytes("RGB", (MAX_SIDE, MAX_SIDE), random.Random(1).randbytes(3 * MAX_SIDE**2))
    [picture] = prepare_image(stored(image_bytes(noise, "BMP")))
    check_fit_to_send(picture)


def test_tiles_overlap_and_cover_a_tall_screenshot_exactly(stored):
    tall = Image.new("RGB", (600, 5000), "white")
    tall.paste(Image.frombytes("RGB", (20, 5000), random.Random(1).randbytes(300_000)))
    tiles = [opened(tile) for tile in prepare_image(stored(image_bytes(tall, "PNG")))]
    top = 0
    for tile in tiles:
        assert distance(tile, tall.crop((0, top, 600, top + tile.height))) == 0
        top += tile.height - TILE_OVERLAP
    assert (len(tiles), top + TILE_OVERLAP) == (4, 5000)


@pytest.mark.parametrize(
    ("size", "count", "width"),
    [((1440, 3200), 1, 706), ((1920, 4200), 3, 1568), ((6000, 1000), 1, 1568), ((400, 28480), 10, 200)],
)
def test_what_is_tiled(stored, size, count, width):
    pictures = prepare_image(stored(image_bytes(Image.new("1", size), "PNG")))
    assert [picture.width for picture in pictures] == [width] * count


def test_any_shape_fits_and_is_never_enlarged(stored):
    rng = random.Random(7)
    for _ in range(40):
        width, height = round(2500 ** rng.random()), round(20_000 ** rng.random())
        mode, format = rng.choice([("1", "PNG"), ("LA", "PNG"), ("L", "JPEG"), ("P", "GIF"), ("RGB", "BMP")])
        pictures = prepare_image(stored(image_bytes(Image.new(mode, (width, height)), format)))
        assert 1 <= len(pictures) <= MAX_TILES
        for picture in pictures:
            check_fit_to_send(picture)
        out_width = pictures[0].width
        out_height = sum(picture.height - TILE_OVERLAP for picture in pictures) + TILE_OVERLAP
        assert out_width <= width and out_height <= height
        assert abs(out_width * height - out_height * width) <= width + height


def test_200_megapixel_photo(prepared):
    assert prepared(Image.new("L", (16320, 12240), 90), "JPEG").size == (1568, 1176)


def test_a_photo_past_the_limit_for_cameras_is_refused_before_decoding(stored):
    data = image_bytes(Image.new("L", (16, 16)), "JPEG")
    at = data.index(b"\xff\xc0") + 5
    with pytest.raises(MediaError, match="more than 250 megapixels"):
        prepare_image(stored(data[:at] + (20_000).to_bytes(2) * 2 + data[at + 4 :]))


@pytest.mark.parametrize(
    ("size", "cause"),
    [
        ((11_000, 11_000), "more than 100 megapixels"),
        ((20_000, 20_000), "more than 100 megapixels"),
        ((90_000, 90_000), "more than 100 megapixels"),
        ((1, 50_000_000), "a side of more than"),
    ],
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_oversized_header_is_refused_before_decoding(stored, size, cause):
    with pytest.raises(MediaError, match=cause):
        prepare_image(stored(png_claiming(*size)))


def test_truncated_image(stored):
    data = image_bytes(quadrants((800, 600)), "JPEG")
    with pytest.raises(MediaError, match="damaged or incomplete"):
        prepare_image(stored(data[: len(data) // 2]))


@needs_public_images
def test_every_public_image():
    manifest = json.loads((PUBLIC_IMAGES / "manifest.json").read_text())
    assert manifest
    for name, facts in manifest.items():
        assert detect(PUBLIC_IMAGES / name) == "image"
        pictures = prepare_image(PUBLIC_IMAGES / name)
        assert (len(pictures) > 1) == ("tall" in name), name
        for picture in pictures:
            check_fit_to_send(picture)
        if "rot6" in name:
            assert pictures[0].height > pictures[0].width, name
        if name.startswith("orientation"):
            assert (pictures[0].width, pictures[0].height) == (1568, 1045), facts


@needs_public_images
def test_display_p3_is_converted(prepared):
    with Image.open(PUBLIC_IMAGES / "photos/iphone13mini_p3_gainmap.jpg") as photo:
        profile = photo.info["icc_profile"]
    p3_for_pure_red = Image.new("RGB", (8, 8), (234, 51, 35))
    result = prepared(p3_for_pure_red, "PNG", icc_profile=profile)
    assert result.getpixel((0, 0)) == pytest.approx((255, 0, 0), abs=4)


def test_a_tiff_gives_each_of_its_pages_up_to_a_limit(stored):
    first, *rest = (Image.new("L", (40 + number, 30), 10 * number) for number in range(21))
    pictures = prepare_image(stored(image_bytes(first, "TIFF", save_all=True, append_images=rest[:2])))
    assert [(each.width, opened(each).getpixel((0, 0))[0]) for each in pictures] == [(40, 0), (41, 10), (42, 20)]
    with pytest.raises(MediaError, match="more than 20 pages"):
        prepare_image(stored(image_bytes(first, "TIFF", save_all=True, append_images=rest)))
