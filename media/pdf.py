"""The text of a PDF, and pictures of the pages that have none.

PDFium is not thread-safe and inflates whatever a file asks for, so each PDF is read by a child process
(this module, run as a program) with limits on its memory and time.
"""

import pickle
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from midrun.media.errors import MediaError
from midrun.media.images import MAX_SIDE, Picture, encode
from midrun.media.size_limits import check_size

if TYPE_CHECKING:
    from pypdfium2 import PdfDocument, PdfPage

MAX_PDF_BYTES = 200_000_000
MAX_PAGES = 2000
MAX_PAGE_PICTURES = 10
MAX_SECONDS = 60
MAX_MEMORY_BYTES = 600_000_000

_STAMP_CHARS = 80  # a scan may carry this much real text: a page number, the scanner app's name

Contents = tuple[str, list[Picture], list[str]]


def read_pdf(path: Path, max_chars: int) -> Contents:
    """Return the text (all, or more than `max_chars`), the page pictures, and notes for the reader."""
    check_size(path, MAX_PDF_BYTES, "PDF")
    try:
        child = subprocess.run(
            # -P: a module in the user's working folder must not stand in for one that the child imports.
            [sys.executable, "-P", "-m", __name__, path.resolve(), str(max_chars)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=MAX_SECONDS,
            check=True,
        )
    except subprocess.TimeoutExpired as error:
        raise MediaError(f"the PDF takes more than {MAX_SECONDS} seconds to read") from error
    except subprocess.CalledProcessError as error:
        raise MediaError("the PDF is damaged or needs too much memory to read") from error
    result: Contents | MediaError = pickle.loads(child.stdout)
    if isinstance(result, MediaError):
        raise result
    return result


def _read_pages(pdf: "PdfDocument", max_chars: int) -> Contents:
    text = ""
    pictures: dict[int, Picture] = {}
    not_shown = 0
    notes = []
    for index in range(len(pdf)):
        if len(text) > max_chars:
            break
        if index == MAX_PAGES:
            notes.append(f"cut: only the first {MAX_PAGES} of {len(pdf)} pages were read")
            break
        page = _with_form_values(pdf, index)
        page_text = _page_text(page)
        if page_text:
            text += f"\n\n{page_text}" if text else page_text
        if _needs_picture(page, page_text):
            if len(pictures) < MAX_PAGE_PICTURES:
                pictures[index + 1] = _render(page)
            else:
                not_shown += 1
        page.close()
    if pictures:
        notes.append(f"pages given as images: {', '.join(map(str, pictures))}")
    if not_shown:
        notes.append(f"cut: further pages without text, not shown: {not_shown}")
    return text, list(pictures.values()), notes


def _with_form_values(pdf: "PdfDocument", index: int) -> "PdfPage":
    """What was typed into a form lies on top of the page, until the page is flattened and loaded again."""
    from pypdfium2 import raw

    page = pdf[index]
    if raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY) != raw.FLATTEN_SUCCESS:
        return page
    page.close()
    return pdf[index]


def _page_text(page: "PdfPage") -> str:
    text: str = page.get_textpage().get_text_bounded()
    # PDFium puts a control character where a word was hyphenated at the end of a line.
    return text.replace("\r\n", "\n").replace("\x02", "-").strip()


def _needs_picture(page: "PdfPage", text: str) -> bool:
    from pypdfium2.raw import FPDF_PAGEOBJ_IMAGE

    if len(text) > _STAMP_CHARS:
        return False
    # With no text at all, any drawing counts: letters are sometimes saved as outlines.
    return any(True for _ in page.get_objects(filter=[FPDF_PAGEOBJ_IMAGE] if text else None))


def _render(page: "PdfPage") -> Picture:
    # The size is rounded up, so aim just under the limit.
    bitmap = page.render(scale=(MAX_SIDE - 0.5) / max(page.get_size()))
    return encode(bitmap.to_pil().convert("RGB"))


def _read_in_child(path: str, max_chars: int) -> Contents | MediaError:
    import pypdfium2

    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        return _read_pages(pypdfium2.PdfDocument(path), max_chars)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
            return MediaError("the PDF is protected by a password")
        return MediaError("the PDF is damaged or incomplete")


if __name__ == "__main__":
    pickle.dump(_read_in_child(sys.argv[1], int(sys.argv[2])), sys.stdout.buffer)
