import gzip
import io
import random
import subprocess
import sys
import zipfile

import av
import numpy as np
import pytest
from PIL import Image

from midrun.media.errors import MediaError
from midrun.media.kinds import MAX_FILE_BYTES, detect
from tests.media.helpers import ROOT, docx_bytes, image_bytes, pdf_bytes

OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600)


def recording(container: str, codec: str, rate: int, **options: str) -> bytes:
    buffer = io.BytesIO()
    with av.open(buffer, "w", format=container, options=options) as output:
        stream = output.add_stream(codec, rate=rate, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, rate), np.int16), "s16", "mono")
        frame.sample_rate = rate
        output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return buffer.getvalue()


def zip_of(name: str) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, "contents")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("container", "codec", "rate"),
    [
        ("ogg", "libopus", 48000),
        ("webm", "libopus", 48000),
        ("matroska", "aac", 16000),
        ("mp3", "mp3", 44100),
        ("mp2", "mp2", 44100),
        ("ipod", "aac", 16000),
        ("mp4", "aac", 16000),
        ("mov", "aac", 16000),
        ("3gp", "aac", 16000),
        ("adts", "aac", 16000),
        ("wav", "pcm_s16le", 16000),
        ("aiff", "pcm_s16be", 16000),
        ("caf", "pcm_s16le", 16000),
        ("avi", "mp3", 44100),
        ("asf", "mp3", 44100),
        ("flac", "flac", 16000),
    ],
)
def test_recordings_are_voice(stored, container, codec, rate):
    assert detect(stored(recording(container, codec, rate))) == "voice"


@pytest.mark.parametrize("header", [b"#!AMR\n", b"#!AMR-WB\n"])
def test_amr_is_voice(stored, header):
    assert detect(stored(header + b"\x7c" * 50)) == "voice"


@pytest.mark.parametrize("rate", [8000, 22050, 44100])
def test_mp3_without_a_tag_is_voice(stored, rate):
    assert detect(stored(recording("mp3", "mp3", rate, id3v2_version="0", write_xing="0"))) == "voice"


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "GIF", "AVIF", "TIFF", "BMP"])
@pytest.mark.parametrize("color", ["white", "black", "teal"])
def test_images(stored, format, color):
    assert detect(stored(image_bytes(Image.new("RGB", (300, 300), color), format))) == "image"


def test_pdf_and_docx_are_documents(stored):
    assert detect(stored(pdf_bytes("Invoice"))) == "document"
    assert detect(stored(docx_bytes())) == "document"


@pytest.mark.parametrize(
    "text", ["x", "BMW keys", "BMW ключи", "ID3,name", "MZ-12 failed", "GIFT CARD 20", "ящик чая", "яблоки"]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1251"])
def test_text_that_begins_like_a_signature_is_a_document(stored, text, encoding):
    assert detect(stored(text.encode(encoding))) == "document"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "the file is empty"),
        (bytes(100), "unknown type"),
        (random.Random(1).randbytes(5000), "unknown type"),
        (gzip.compress(b"log"), "looks like GZ"),
        (zip_of("ppt/presentation.xml"), "looks like PPTX"),
        (zip_of("notes.txt")[:40], "damaged or incomplete"),
        (rb"{\rtf1\ansi Hello}", "looks like RTF"),
        (OLE + "EncryptedPackage".encode("utf-16-le"), "protected by a password"),
        (OLE + "WordDocument".encode("utf-16-le"), "looks like DOC,"),
        (OLE + "__substg1.0_0037001F".encode("utf-16-le"), "looks like an Outlook message"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_refused_with_the_cause(stored, data, cause):
    with pytest.raises(MediaError, match=cause):
        detect(stored(data))


def test_missing_file_and_folder(tmp_path):
    for path in (tmp_path / "absent", tmp_path):
        with pytest.raises(MediaError, match="the file is missing"):
            detect(path)


def test_too_large_file(stored):
    path = stored(b"OggS")
    with path.open("r+b") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(MediaError, match="larger than 2000 MB"):
        detect(path)


def test_importing_loads_no_heavy_library():
    code = "import sys; from midrun.media import kinds, images, ocr, documents; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert "midrun.media.ocr" in loaded
    assert not {"numpy", "av", "cv2", "onnxruntime", "pypdfium2", "pi_heif", "chardet", "lxml", "zxingcpp"} & set(
        loaded
    )
