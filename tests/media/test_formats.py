"""Pictures in documents, spreadsheets, emails, web pages and zips. Files in `cases` are named for what saved them."""

import base64
import io
import zipfile
from email.message import EmailMessage

import docx
import openpyxl
import pypdfium2
import pytest
from fpdf import FPDF
from PIL import Image

from midrun.media.barcodes import Barcodes
from midrun.media.documents import read_document
from midrun.media.errors import MediaError
from midrun.media.images import prepare_image
from tests.media.helpers import CASES, code_image, docx_bytes, image_bytes, opened, page_of, pdf_bytes, zip_bytes
from tests.media.test_documents import raw_pdf

LETTER = "Dear shop, the teapot from order 1042 came with a cracked lid, and I would like to have another one sent."
SHOT = image_bytes(page_of(["Error E-4417"]), "PNG")


def letter() -> FPDF:
    pdf = FPDF()
    pdf.add_page()
    pdf.set_font("helvetica")
    pdf.multi_cell(0, text=LETTER)
    return pdf


def mail(subject: str = "Order 1042") -> EmailMessage:
    message = EmailMessage()
    message["From"], message["Subject"] = "Shop <shop@shop.example>", subject
    return message


def workbook_bytes(workbook: openpyxl.Workbook) -> bytes:
    workbook.save(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_a_picture_on_a_page_of_text_is_cut_out(stored, rotation):
    pdf = letter()
    pdf.image(Image.new("RGB", (400, 200), "red"), x=20, y=60, w=100)
    turned = pypdfium2.PdfDocument(bytes(pdf.output()))
    turned[0].set_rotation(rotation)
    turned.save(buffer := io.BytesIO())
    document = read_document(stored(buffer.getvalue()))
    assert document.text.endswith("[page 1 has picture 1]")
    colors = opened(document.pictures[0]).resize((20, 20), Image.Resampling.NEAREST).getcolors()
    assert max(colors)[1] == (255, 0, 0) and max(colors)[0] > 300


def test_a_logo_is_named_and_not_shown(stored):
    pdf = letter()
    pdf.image(Image.new("RGB", (90, 30), "teal"), x=150, y=270, w=30)
    document = read_document(stored(bytes(pdf.output())))
    assert (document.pictures, document.text.endswith("such as logos, are not shown]")) == ([], True)


def test_a_drawing_on_a_page_of_text_is_shown(stored):
    pdf = letter()
    for step in range(40):
        pdf.circle(20 + 4 * step, 100 + step, 1)
    assert read_document(stored(bytes(pdf.output()))).text.endswith("[page 1 is picture 1]")


def test_a_text_layer_of_rubbish_gives_the_page_as_a_picture(stored):
    pairs = b"".join(b"<%02x><%04x>" % (code, 14 + code % 17) for code in range(32, 127))
    cmap = b"begincmap 95 beginbfchar %s endbfchar endcmap" % pairs
    data = raw_pdf(
        b"BT /F 2 Tf 5 50 Td (%s) Tj ET" % LETTER.encode(),
        font=b"/F<</Type/Font/Subtype/Type1/BaseFont/Helvetica/ToUnicode 5 0 R>>",
    ).replace(b"trailer", b"5 0 obj<</Length %d>>stream\n%s\nendstream endobj\ntrailer" % (len(cmap), cmap))
    document = read_document(stored(data))
    assert (document.text, len(document.pictures)) == ("[page 1 is picture 1]", 1)


def test_a_pdf_from_a_browser_gives_its_picture_and_its_drawn_code():
    document = read_document(CASES / "chromium.pdf")
    assert ("Teapot 20 €" in document.text, len(document.pictures)) == (True, 1)
    assert document.codes == ("QR Code: https://shop.example/r/77",)


def test_a_file_attached_to_a_pdf(stored):
    pdf = letter()
    pdf.embed_file(bytes=b"Total 41.20", basename="invoice.txt")
    assert read_document(stored(bytes(pdf.output()))).text.endswith('[File "invoice.txt"]\nTotal 41.20')


def test_docx_pictures_are_numbered_in_place_up_to_the_limit(stored):
    word = docx.Document()
    for number in [0, 0, 1, 2]:
        word.add_paragraph(f"Step {number}")
        word.add_picture(io.BytesIO(image_bytes(page_of([f"Screen {number}"]), "PNG")))
    document = read_document(stored(docx_bytes(word)), max_pictures=2)
    assert document.text.splitlines()[1::2] == [
        *("[picture 1]", "[picture 1]", "[picture 2]"),
        "[a picture, not shown: the limit is 2]",
    ]
    assert len(document.pictures) == 2


def test_a_damaged_picture_does_not_spoil_a_docx(stored):
    with zipfile.ZipFile(CASES / "text_and_screenshot.docx") as whole:
        files = {name: whole.read(name) for name in whole.namelist()} | {"word/media/image1.png": SHOT[:60]}
    text = read_document(stored(zip_bytes(files))).text
    assert text == "This is what I see:\n[a picture, not shown: the image is damaged or incomplete]"


@pytest.mark.parametrize(
    ("suffix", "picture"), [("xlsx", "picture 1"), ("ods", "picture 1"), ("xls", "its pictures are not shown")]
)
def test_spreadsheets(stored, suffix, picture):
    assert read_document(stored((CASES / f"libreoffice.{suffix}").read_bytes())).text.splitlines() == [
        '[Sheet "Заказы", 4 rows]',
        "| Order | Item | Price | Qty | Total | Date | Discount | Zip |",
        "| 1042 | Чайник стеклянный | 20.1 | 3 | 60.3 | 2025-03-14 | 0.15 | 1234 |",
        r"| 4006381333931 | Łódź \| mug |  | 1 | #DIV/0! | 2025-03-14 09:30:00 |",
        "[hidden sheets, not shown: 1]",
        f"[{picture}]",
    ]


def test_a_long_sheet_leaves_room_for_the_next(stored):
    workbook = openpyxl.Workbook()
    for number in range(3000):
        workbook.active.append([number, "Teapot"])
    workbook.create_sheet("Sum").append(["Total", 41.2, "=B1*2"])
    text = read_document(stored(workbook_bytes(workbook)), 1000).text
    assert text.startswith('[Sheet "Sheet", 3000 rows]\n| 0 | Teapot |') and text.count("[cut: ") == 1
    assert "| Total | 41.2 |\n[some formulas were saved without their results" in text


def test_a_sheet_with_a_cell_in_its_far_corner(stored):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["XFD1048576"] = 1
    with pytest.raises(MediaError, match="spans more than 100 million cells"):
        read_document(stored(workbook_bytes(workbook)))


def test_an_email_gives_its_richest_body_its_pictures_and_an_attached_email(stored):
    earlier = mail("Первое письмо")
    earlier.set_content("Где заказ?", charset="koi8-r", cte="quoted-printable")
    earlier.add_attachment(pdf_bytes("Invoice 8830"), "application", "pdf", filename="счёт.pdf")
    message = mail()
    message.set_content("Open this in a browser")
    message.add_alternative('<p>Shipped. <a href="https://shop.example/t">Track</a><img src="cid:a">', "html")
    message.get_body().add_related(SHOT, "image", "png", cid="<a>", disposition="inline")
    message.add_attachment(earlier)
    document = read_document(stored(message.as_bytes().replace(b"\n", b"\r\n")))
    assert document.text.split("\n\n") == [
        "From: Shop <shop@shop.example>\nSubject: Order 1042",
        "Shipped. Track (https://shop.example/t)",
        "[picture 1]",
        "[An attached email]",
        "From: Shop <shop@shop.example>\nSubject: Первое письмо",
        "Где заказ?",
        '[File "счёт.pdf"]\nInvoice 8830',
    ]


def test_an_email_that_was_cut_off_says_so(stored):
    assert "its end is missing" in read_document(stored((CASES / "order.eml").read_bytes()[:3000])).text


def test_an_email_with_spaces_at_the_ends_of_its_lines(stored):
    document = read_document(
        stored((CASES / "order.eml").read_bytes().replace(b"\n", b" \n").replace(b"\n \n", b"\n\n"))
    )
    assert ("Ваш заказ 5521" in document.text, len(document.pictures)) == (True, 1)


def test_a_mailbox_gives_each_message(stored):
    messages = [mail("First"), mail("Second")]
    for message in messages:
        message.set_content("Привет", cte="base64")
    data = b"".join(b"From shop@shop.example Fri Mar 14 09:30:00 2025\n" + each.as_bytes() for each in messages)
    text = read_document(stored(data)).text
    assert (text.count("Привет"), "Subject: Second" in text) == (2, True)


@pytest.mark.parametrize(
    "text", ["From: Dana\nSubject: my order\n\nIt is late", "<order><id>7</id></order>", "<p>Hi</p>\n\n# Returns"]
)
def test_text_that_only_resembles_an_email_or_a_page_is_passed_on(stored, text):
    assert read_document(stored(text.encode())).text == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "windows-1251"])
def test_a_web_page_gives_what_it_shows(stored, encoding):
    page = f"""<!-- saved --><!DOCTYPE html><meta charset="{encoding.removesuffix("-sig")}"><title>Заказ</title>
        <script>let a</script><style>p {{}}</style><p style="display:none">No</p><p hidden>No</p>
        <table><tr><td>Чайник<td>20</table><input value="Dana"><input type="password" value="No">
        <p><img src="data:image/png;base64,{base64.b64encode(SHOT).decode()}"><img src="a.png" alt="Лого">"""
    document = read_document(stored(page.encode(encoding)))
    assert document.text == "Заказ\nЧайник | 20\nDana\n[picture 1] [a linked picture, not shown: Лого]"


def test_a_page_saved_as_one_file():
    document = read_document(CASES / "chromium.mhtml")
    assert ("Ваш заказ" in document.text, "color" in document.text, len(document.pictures)) == (True, False, 1)


def test_a_page_that_is_nested_without_end(stored):
    with pytest.raises(MediaError, match="the web page is nested too deeply"):
        read_document(stored(b"<html>" + b"<div>" * 5000 + b"Order 1042"))


def test_a_zip_gives_each_file_or_its_cause(stored):
    files = {
        "a.log": b"line\n" * 50_000,
        "__MACOSX/._a.log": b"\0\5\26\7",
        "order.xlsx": (CASES / "order.xlsx").read_bytes(),
        "label.png": (CASES / "return_label.png").read_bytes(),
        "screen.webm": (CASES / "chromium_screen.webm").read_bytes(),
        "secret.pdf": pdf_bytes("Secret", password="1"),
        "inner.zip": (CASES / "password.zip").read_bytes(),
    }
    document = read_document(stored(zip_bytes(files)))
    log, sheet, label, screen, secret, inner = document.text.split("\n\n")
    assert ("[cut: only the first" in log, "| Sencha TS-104 | 12 |" in sheet) == (True, True)
    assert (label, screen.endswith("pictures 2, 3]")) == ('[File "label.png"]\n[picture 1]', True)
    assert secret.endswith("[could not be read: the PDF is protected by a password]")
    assert inner.endswith('"Заказ/gbk.csv"]\n[could not be read: the file is protected by a password]')
    assert document.codes == ("QR Code: https://shop.example/returns/RT-5521",)


@pytest.mark.parametrize(("name", "encoding"), [("Счёт.txt", "cp866"), ("Größe.txt", "cp850"), ("Счёт.txt", "utf-8")])
def test_names_in_a_zip_from_windows_or_macos(stored, name, encoding):
    stand_in = "x" * len(name.encode(encoding))
    data = zip_bytes({stand_in: b"Total"}).replace(stand_in.encode(), name.encode(encoding))
    assert read_document(stored(data)).text == f'[File "{name}"]\nTotal'


def test_limits_of_a_zip(stored):
    many = zip_bytes({f"{number}.txt": b"Total" for number in range(1000)})
    assert read_document(stored(many)).text.endswith("[cut: further files, not read: 900]")
    nested = b"Total"
    for _ in range(5):
        nested = zip_bytes({"inner": nested})
    assert read_document(stored(nested)).text.endswith("packed more than 3 levels deep]")
    assert "unpacks to more than 200 MB" in read_document(stored(zip_bytes({"zeros": bytes(200_000_001)}))).text
    with pytest.raises(MediaError, match="holds more than 50000 files"):
        read_document(stored(zip_bytes(dict.fromkeys(map(str, range(50_001)), b""))))
    with pytest.raises(MediaError, match="the archive is empty"):
        read_document(stored(zip_bytes({})))


@pytest.mark.parametrize(
    ("format", "text"), [("QRCode", "Заказ 7"), ("Code128", "RT-5521"), ("EAN13", "4006381333931"), ("DataMatrix", "7")]
)
def test_a_small_code_in_a_large_photo(stored, format, text):
    photo = Image.new("RGB", (4000, 3000), "tan")
    photo.paste(code_image(text, format, scale=5).rotate(90, expand=True), (2100, 900))
    barcodes = Barcodes()
    prepare_image(stored(image_bytes(photo, "JPEG")), barcodes.scan)
    assert [line.partition(": ")[2] for line in barcodes.lines] == [text]


@pytest.mark.parametrize("name", ["scan_with_footer.pdf", "text_and_screenshot.docx"])
def test_text_alone_names_the_pictures_that_it_leaves_out(name):
    document = read_document(CASES / name, max_pictures=0)
    assert (document.pictures, "picture" in document.text.splitlines()[-1]) == ([], True)
