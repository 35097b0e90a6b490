"""The text of a PDF, and pictures of what its pages show besides."""

import ctypes
import re
from functools import partial
from itertools import islice
from pathlib import Path

import pypdfium2
from pypdfium2 import PdfDocument, PdfObject, PdfPage, raw

from midrun.media.errors import MediaError
from midrun.media.formats.bundles import Member
from midrun.media.formats.extract import Extract, Gallery
from midrun.media.images import MAX_SIDE, Picture, encode

MAX_PAGES = 2000
PAGES_SCANNED_FOR_CODES = 10

_STAMP_CHARS = 80  # a scan may carry this much real text: a page number, the scanner app's name
_LOGO_SHARE = 0.015  # of the page, in pictures
_DRAWING_CURVE_POINTS = 300  # tables and frames have next to none; charts and outlined words have more
_CODE_SCAN_SIDE = 2400
_MAX_SCALE = 4
_UNDECODED = re.compile("[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\ue000-\uf8ff\ufffd-\uffff]")

Box = tuple[float, float, float, float]


def open_pdf(path: Path) -> PdfDocument:
    try:
        return PdfDocument(path)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise MediaError("the PDF is protected by a password") from error
        raise


def read_pdf(pdf: PdfDocument, max_chars: int, gallery: Gallery) -> Extract:
    text = ""
    notes = []
    not_shown = with_logos = 0
    for index in range(len(pdf)):
        if len(text) > max_chars:
            break
        if index == MAX_PAGES:
            notes.append(f"cut: only the first {MAX_PAGES} of {len(pdf)} pages were read")
            break
        page = _with_form_values(pdf, index)
        page_text, is_sound = _page_text(page)
        if page_text:
            text += f"\n\n{page_text}" if text else page_text
        boxes = [each.get_bounds() for each in page.get_objects(max_depth=1) if _holds_image(page, each)]
        is_whole = not is_sound or _is_drawn(page, page_text, bool(boxes))
        is_wanted = is_whole or _area(boxes) > _LOGO_SHARE * page.get_width() * page.get_height()
        is_shown = is_wanted and not gallery.is_full
        if is_shown:
            shown = gallery.add([_render(page, None if is_whole else boxes)])
            notes.append(f"page {index + 1} {'is' if is_whole else 'has'} {shown}")
        not_shown += is_wanted and not is_shown
        with_logos += bool(boxes) and not is_wanted
        if is_shown or (gallery.limit and index < PAGES_SCANNED_FOR_CODES):  # A code may be drawn, or set in a font.
            gallery.barcodes.scan(page.render(scale=_CODE_SCAN_SIDE / max(page.get_size()), grayscale=True).to_pil())
        page.close()
    if not_shown:
        notes.append(f"cut: further pages with pictures or without text, not shown: {not_shown}")
    if with_logos and gallery.limit:
        notes.append("small pictures, such as logos, are not shown")
    return Extract(text, notes)


def attachments(pdf: PdfDocument) -> list[Member]:
    attached = map(pdf.get_attachment, range(pdf.count_attachments()))
    return [Member(each.get_name(), partial(_attached_data, each)) for each in attached]


def _attached_data(attachment: pypdfium2.PdfAttachment) -> bytes:
    return bytes(attachment.get_data())


def _with_form_values(pdf: PdfDocument, index: int) -> PdfPage:
    """What was typed into a form lies on top of the page, until the page is flattened and loaded again."""
    page = pdf[index]
    if raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY) != raw.FLATTEN_SUCCESS:
        return page
    page.close()
    return pdf[index]


def _page_text(page: PdfPage) -> tuple[str, bool]:
    """Also whether the text can be trusted: a font need not say which letters its shapes are."""
    layer = page.get_textpage()
    # PDFium puts a control character where a word was hyphenated at the end of a line.
    text: str = layer.get_text_bounded().replace("\r\n", "\n").replace("\x02", "-").strip()
    text, undecoded = _UNDECODED.subn("\ufffd", text)
    if undecoded > len(text) / 10:
        return "", False
    unmapped = sum(raw.FPDFText_HasUnicodeMapError(layer, at) == 1 for at in range(layer.count_chars()))
    # A lone one is a bullet or a symbol.
    return text, "\ufffd" * 3 not in text and unmapped <= min(len(text) / 10, 50)


def _holds_image(page: PdfPage, item: PdfObject) -> bool:
    if item.type == raw.FPDF_PAGEOBJ_FORM:
        return any(True for _ in page.get_objects(filter=[raw.FPDF_PAGEOBJ_IMAGE], form=item))
    return bool(item.type == raw.FPDF_PAGEOBJ_IMAGE)


def _is_drawn(page: PdfPage, text: str, has_images: bool) -> bool:
    if not text:  # Then any drawing counts: letters are sometimes saved as outlines.
        return any(True for _ in page.get_objects())
    if has_images and len(text) <= _STAMP_CHARS:
        return True
    curve_points = (
        at
        for path in page.get_objects(filter=[raw.FPDF_PAGEOBJ_PATH])
        for at in range(raw.FPDFPath_CountSegments(path))
        if raw.FPDFPathSegment_GetType(raw.FPDFPath_GetPathSegment(path, at)) == raw.FPDF_SEGMENT_BEZIERTO
    )
    return next(islice(curve_points, _DRAWING_CURVE_POINTS, None), None) is not None


def _area(boxes: list[Box]) -> float:
    return sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)


def _render(page: PdfPage, around: list[Box] | None) -> Picture:
    """The page, or only the part with its pictures, which then get all the pixels and repeat less of the text."""
    width, height = page.get_size()
    left, top, right, bottom = _visible_box(page, around) if around else (0, 0, width, height)
    # The size is rounded up, so aim just under the limit.
    scale = (MAX_SIDE - 0.5) / max(right - left, bottom - top)
    bitmap = page.render(
        scale=min(scale, _MAX_SCALE) if around else scale, crop=(left, height - bottom, width - right, top)
    )
    return encode(bitmap.to_pil().convert("RGB"))


def _visible_box(page: PdfPage, boxes: list[Box]) -> Box:
    """Around all the boxes, counted from the top left of the page as it is shown: turned and trimmed."""
    width, height = map(int, page.get_size())
    x, y = ctypes.c_int(), ctypes.c_int()
    xs, ys = [], []
    for box in boxes:
        for corner in (box[:2], box[2:]):
            raw.FPDF_PageToDevice(page, 0, 0, width, height, 0, *corner, x, y)
            xs.append(min(max(x.value, 0), width))
            ys.append(min(max(y.value, 0), height))
    return max(min(xs) - 4, 0), max(min(ys) - 4, 0), min(max(xs) + 4, width), min(max(ys) + 4, height)
