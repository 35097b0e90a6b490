"""Small files made on the spot, and the public test images where they are present."""

import io
import struct
import zipfile
import zlib
from pathlib import Path

import av
import docx
import pytest
import zxingcpp
from fpdf import FPDF
from PIL import Image, ImageDraw, ImageFont

from midrun.media.images import Picture

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "samples" / "conversations"
CASES = Path(__file__).with_name("cases")
PUBLIC_IMAGES = ROOT.parent / "shared/data/images"

needs_public_images = pytest.mark.skipif(
    not PUBLIC_IMAGES.is_dir(), reason="the public test images are not beside the checkout"
)


def image_bytes(image: Image.Image, format: str, **options) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def opened(picture: Picture) -> Image.Image:
    return Image.open(io.BytesIO(picture.data))


def page_of(lines: list[str], width: int = 500, pitch: int = 50, margin: int = 20) -> Image.Image:
    image = Image.new("RGB", (width, 2 * margin + pitch * len(lines)), "white")
    for index, line in enumerate(lines):
        ImageDraw.Draw(image).text((20, margin + pitch * index), line, "black", ImageFont.load_default(26))
    return image


def code_image(text: str, format: str = "QRCode", scale: int = 4) -> Image.Image:
    code = zxingcpp.create_barcode(text, getattr(zxingcpp.BarcodeFormat, format))
    return Image.fromarray(code.to_image(scale=scale)).convert("RGB")


def zip_bytes(files: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def video_bytes(images, format="mp4", codec="libx264", keyframe_every=250, sound=None, rotation=0) -> bytes:
    """Five frames a second. `sound` is a file to take it from."""
    buffer = io.BytesIO()
    with av.open(buffer, "w", format=format) as output:
        stream = output.add_stream(codec, rate=5, width=images[0].width, height=images[0].height)
        stream.codec_context.gop_size = keyframe_every
        if codec == "libx265":
            stream.options = {"x265-params": "log-level=none"}
        if codec == "mpeg4":
            stream.options = {"qmax": "2"}
        if rotation:
            stream.set_display_rotation(rotation)
        if sound:
            track = output.add_stream("aac", rate=48_000, layout="mono")
            with av.open(sound) as source:
                for frame in source.decode(audio=0):
                    frame.pts = None
                    output.mux(track.encode(frame))
            output.mux(track.encode(None))
        for image in images:
            output.mux(stream.encode(av.VideoFrame.from_image(image)))
        output.mux(stream.encode(None))
    return buffer.getvalue()


def png_claiming(width: int, height: int) -> bytes:
    data = bytearray(image_bytes(Image.new("L", (1, 1)), "PNG"))
    data[16:24] = struct.pack(">II", width, height)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    return bytes(data)


def pdf_bytes(*pages: str | Image.Image, password: str | None = None) -> bytes:
    pdf = FPDF()
    pdf.set_font("helvetica")
    if password is not None:
        pdf.set_encryption(owner_password="owner", user_password=password)
    for page in pages:
        pdf.add_page()
        if isinstance(page, Image.Image):
            pdf.image(page, w=150)
        elif page:
            pdf.multi_cell(0, text=page)
    return bytes(pdf.output())


def docx_bytes(document=None) -> bytes:
    if document is None:
        document = docx.Document()
        document.add_paragraph("Order 1042")
    buffer = io.BytesIO()
    document.save(buffer)
    return buffer.getvalue()
