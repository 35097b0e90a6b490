"""The text that a web page shows, with its links and the pictures that it holds. Nothing is fetched."""

import base64
import re
from itertools import islice
from typing import TYPE_CHECKING

from midrun.media.errors import MediaError
from midrun.media.formats.extract import ICON_SIDE, Gallery

if TYPE_CHECKING:
    from lxml.html import HtmlElement

MAX_HTML_BYTES = 50_000_000
MAX_ELEMENTS = 50_000

# Not <div> or <p>, with which Markdown may begin too.
_OPENING = re.compile(
    r"\s*+(?:(?><\?xml.*?>|<!--.*?-->)\s*+)*+<(!doctype html|html|head|body|meta|title|table|style)[\s>]",
    re.IGNORECASE | re.DOTALL,
)


def is_html(beginning: str) -> bool:
    return bool(_OPENING.match(beginning))


def html_text(source: str, gallery: Gallery) -> str:
    from inscriptis.html_engine import Inscriptis
    from inscriptis.model.config import ParserConfig
    from lxml import html

    parser = html.HTMLParser(encoding="utf-8", huge_tree=True)
    page = html.document_fromstring(source.strip().encode(errors="replace") or b"<p>", parser)
    if any(error.type_name == "ERR_RESOURCE_LIMIT" for error in parser.error_log):  # The rest would be dropped.
        raise MediaError("the web page is nested too deeply")
    beyond = list(islice(page.iter(), MAX_ELEMENTS, None))
    for element in reversed(beyond):
        element.getparent().remove(element)
    for element in page.xpath("/html//*[self::template or self::noscript or self::svg or @hidden]"):
        if element.tag == "svg" and not _is_icon(element):
            element.tail = f" [a drawing, not shown] {element.tail or ''}"
        element.drop_tree()
    for element in page.iter("img", "input"):
        shown = _picture(element, gallery) if element.tag == "img" else _field(element)
        element.tail = f" {shown} {element.tail or ''}"
    for link in page.xpath("//a[starts-with(@href, 'http')]"):
        if link.get("href") != link.text_content().strip():
            link.tail = f" ({link.get('href')}){link.tail or ''}"
    # Layout tables would be drawn side by side and padded with spaces, so a row becomes a plain line.
    for cell in page.iter("td", "th"):
        cell.tail = " | " if cell.getnext() is not None else cell.tail
    for element in list(page.iter("table", "tr", "td", "th")):
        element.tag = "div" if element.tag in ("table", "tr") else "span"
    lines = [page.findtext("head/title") or "", *Inscriptis(page, ParserConfig()).get_text().splitlines()]
    lines += [f"[cut: only the first {MAX_ELEMENTS} elements of the page were read]"] * bool(beyond)
    return "\n".join(" ".join(line.split()) for line in lines if line.strip(" |\t\xa0\u200c"))


def _picture(image: "HtmlElement", gallery: Gallery) -> str:
    source, caption = image.get("src", ""), image.get("alt", "").strip()
    kind, _, encoded = source.partition(";base64,")
    if kind.startswith("data:") and encoded:
        try:
            return f"[{gallery.add_embedded(base64.b64decode(encoded + '=='))}]"
        except ValueError:
            return "[a picture, not shown: the image is damaged or incomplete]"
    if source.startswith("cid:") or image.get("width") in ("0", "1"):  # It follows as a part, or only tracks.
        return str(caption)
    return f"[a linked picture, not shown{f': {caption}' if caption else ''}]"


def _is_icon(drawing: "HtmlElement") -> bool:
    size = re.match(r"\d+", drawing.get("width", ""))
    return drawing.get("aria-hidden") == "true" or bool(size and int(size[0][:9]) <= ICON_SIDE)


def _field(field: "HtmlElement") -> str:
    if field.type in ("checkbox", "radio"):
        return "[x]" if field.checked else "[ ]"
    return "" if field.type in ("hidden", "password") else str(field.get("value", ""))
