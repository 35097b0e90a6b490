import io
import struct
import sys
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor

import docx
import pytest
from fpdf import FPDF

from midrun.media import child
from midrun.media.documents import Document, read_document
from midrun.media.errors import MediaError
from midrun.media.images import MAX_SIDE
from tests.media.helpers import SAMPLES, docx_bytes, page_of, pdf_bytes

RUSSIAN_CSV = "Заказ;Товар;Цена\n2031;Чайный набор;1500"


def raw_pdf(stream: bytes, entries: bytes = b"", font: bytes = b"") -> bytes:
    return (
        b"%%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n"
        b"2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
        b"3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]/Contents 4 0 R/Resources<</Font<<%s>>>>>>endobj\n"
        b"4 0 obj<<%s/Length %d>>stream\n%s\nendstream endobj\ntrailer<</Root 1 0 R>>"
    ) % (font, entries, len(stream), stream)


def docx_of(xml: str) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("word/document.xml", xml)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((RUSSIAN_CSV, encoding) for encoding in ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1251"]),
        pytest.param(
            "name,price\nCafé crème,3 €", "cp1252", marks=pytest.mark.xfail(reason="chardet says 1250", strict=True)
        ),
        ("nom,ville,prix\nHélène,Besançon,3 €", "cp1252"),
        ("Total £20", "cp1252"),
        ("\x1b[31mERROR\x1b[0m disk full", "utf-8"),
        ("ok\n" * 30_000 + "ошибка", "utf-8"),
    ],
    ids=lambda value: ascii(value[:10]),
)
def test_plain_text(stored, text, encoding):
    data = text.replace("\n", "\r\n").encode(encoding)
    assert read_document(stored(data), max_chars=100_000) == Document(text, [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
def test_cut_is_marked_exactly_when_text_is_left_out(stored, encoding):
    text = "Чай🍵№1" * 10
    path = stored(text.encode(encoding))
    for limit in range(5, len(text)):
        expected = f"{text[:limit]}\n[cut: only the first {limit} characters are shown]"
        assert read_document(path, limit).text == expected
    assert read_document(path, len(text)).text == text


def test_pdf_text_and_scanned_pages(stored):
    document = read_document(stored(pdf_bytes("Invoice 77\nTotal 20", "", page_of(["Scan"]), "The end")))
    assert document.text == "Invoice 77\nTotal 20\n\nThe end\n[page 3 is picture 1]"
    assert [page.height for page in document.pictures] == [MAX_SIDE]


def test_scan_with_a_stamp_is_still_shown(stored):
    scan = FPDF()
    scan.add_page()
    scan.image(page_of(["Contract"]), w=150)
    scan.set_font("helvetica")
    scan.cell(text="Scanned with a phone")
    assert len(read_document(stored(bytes(scan.output()))).pictures) == 1


def test_long_scan_is_cut(stored):
    document = read_document(stored(pdf_bytes(*(page_of([f"Scan {number}"]) for number in range(12)))))
    assert len(document.pictures) == 10
    assert document.text.endswith("[cut: further pages with pictures or without text, not shown: 2]")


def test_long_pdf_is_cut(stored):
    path = stored(pdf_bytes(*(f"Page {number}" for number in range(1, 2003))))
    assert read_document(path, 14).text == "Page 1\n\nPage 2\n[cut: only the first 14 characters are shown]"
    assert read_document(path, 10**6).text.endswith("2000\n[cut: only the first 2000 of 2002 pages were read]")


def test_pdf_with_a_password(stored):
    with pytest.raises(MediaError, match="the PDF is protected by a password"):
        read_document(stored(pdf_bytes("Secret", password="1234")))


def test_pdf_that_only_restricts_editing_is_read(stored):
    assert read_document(stored(pdf_bytes("Statement", password=""))).text == "Statement"


def test_pdfs_in_parallel(stored):
    texts = [f"Invoice {number}" for number in range(4)]
    with ThreadPoolExecutor(4) as pool:
        documents = pool.map(read_document, [stored(pdf_bytes(text)) for text in texts])
    assert [document.text for document in documents] == texts


def test_pdf_past_the_time_limit(stored, monkeypatch):
    monkeypatch.setattr(child, "MAX_SECONDS", 1)
    heavy = raw_pdf(b"0 0 m 99 0 0 99 99 99 c 0 99 l B*\n" * 200_000)
    with pytest.raises(MediaError, match="the PDF takes more than 1 seconds"):
        read_document(stored(heavy))


@pytest.mark.skipif(sys.platform != "linux", reason="memory is limited only on Linux")
def test_pdf_that_inflates_to_gigabytes(stored):
    deflate = zlib.compressobj()
    first, repeat = (deflate.compress(b" " * 10**7) + deflate.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    with pytest.raises(MediaError, match="too much memory"):
        read_document(stored(raw_pdf(first + repeat * 300, b"/Filter/FlateDecode")))


def test_docx_paragraphs_tables_and_header(stored):
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Juniper & Kettle"
    document.add_paragraph("Заказ\t2031").paragraph_format.tab_stops.add_tab_stop(914_400)
    table = document.add_table(2, 2)
    for index, text in enumerate(["Item", "Price", "Teapot", "20"]):
        table.cell(*divmod(index, 2)).text = text
    document.add_paragraph("Thank ").add_run("you").bold = True
    text = read_document(stored(docx_bytes(document))).text
    assert text == "Заказ\t2031\n| Item | Price |\n| Teapot | 20 |\nThank you\nJuniper & Kettle"


def test_docx_tracked_changes_and_text_boxes(stored):
    xml = (
        "<body><p><del><delText>1042</delText></del><ins><t>1057</t></ins></p>"
        "<Choice><p><t>Box</t></p></Choice><Fallback><p><t>Box</t></p></Fallback></body>"
    )
    assert read_document(stored(docx_of(xml))).text == "1057\nBox"


def test_long_docx_is_cut(stored):
    path = stored(docx_of(f"<body>{'<p><t>line</t></p>' * 100_000}</body>"))
    assert read_document(path, 9).text == "line\nline\n[cut: only the first 9 characters are shown]"


@pytest.mark.parametrize(("claimed", "cause"), [(None, "unpacks to more than 50 MB"), (1000, "damaged")])
def test_docx_zip_bomb_is_refused(stored, claimed, cause):
    data = bytearray(docx_of(f"<body>{' ' * 60_000_000}</body>"))
    if claimed:
        struct.pack_into("<I", data, data.rindex(b"PK\1\2") + 24, claimed)
    with pytest.raises(MediaError, match=cause):
        read_document(stored(data))


@pytest.mark.parametrize("xml", ['<!DOCTYPE t [<!ENTITY a "x">]><t>&a;</t>', "<p>" * 500 + "</p>" * 500])
def test_docx_with_entities_or_endless_nesting(stored, xml):
    with pytest.raises(MediaError, match="damaged"):
        read_document(stored(docx_of(xml)))


def test_documents_without_text(stored):
    for data in (b" \n", pdf_bytes(""), docx_bytes(docx.Document())):
        with pytest.raises(MediaError, match="the document has no text"):
            read_document(stored(data))


def test_image_is_not_a_document():
    with pytest.raises(MediaError, match="not a document"):
        read_document(SAMPLES / "order-1042.png")


def test_what_was_typed_into_a_pdf_form_is_read(stored):
    def stream(text, entries=""):
        drawing = f"BT /F 12 Tf 2 5 Td ({text}) Tj ET"
        return f"<< {entries} /Length {len(drawing)} >>\nstream\n{drawing}\nendstream"

    font = "/Resources << /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >>"
    objects = [
        "<< /Type /Catalog /Pages 2 0 R /AcroForm << /Fields [5 0 R] >> >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 300 50] /Contents 4 0 R /Annots [5 0 R] {font} >>",
        stream("Order number:"),
        "<< /Subtype /Widget /FT /Tx /T (order) /V (1057) /F 4 /Rect [100 0 200 20] /AP << /N 6 0 R >> >>",
        stream("1057", f"/Subtype /Form /BBox [0 0 100 20] {font}"),
    ]
    body = "".join(f"{number} 0 obj\n{each}\nendobj\n" for number, each in enumerate(objects, 1))
    form = f"%PDF-1.4\n{body}trailer\n<< /Root 1 0 R >>\n%%EOF\n"
    assert read_document(stored(form.encode())).text == "Order number: 1057"
