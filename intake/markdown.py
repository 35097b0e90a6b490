"""A model's Markdown as formatted text. Where a character can be markup or content, it is kept as content."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from midrun.intake.formatted_text import Formatted, Span, Style

LONGEST_HIDDEN_URL = 1000

_STYLES: dict[str, Style] = {"strong": "bold", "em": "italic", "s": "strikethrough"}
# What only looks like markup: the inside of a URL or a path, `2*3*4`, `*.py`, `__init__.py`, `_tmp_/a`.
_LITERAL = re.compile(
    r"""(?:https?://|www\.)[^\s<>]*[^\s<>*~)\].,;:!?]
      | (?:\b[A-Za-z]:\\|\\\\\w)[^\s*`]* | (?<=\w)\\(?=\.\w)
      | (?<=[^\W_])\*+(?=[^\W_]) | \*(?=\.[^\W_])
      | (?<!\w)__\w+__ | (?<=[^\s(*~\["_])_+(?=[./\\@-]\w) | (?<=[./\\=])_+(?=\w)
      | \\(?![*_`|\[\]#>~$.\n])""",
    re.VERBOSE,
)
# Noncharacters stand in for such characters while the parser is at work.
_HIDE = str.maketrans("\\*_~&", "\ufdd0\ufdd1\ufdd2\ufdd3\ufdd4")
_SHOW = {stand_in: character for character, stand_in in _HIDE.items()}
_LINE_BREAK = re.compile(r"<br\s*/?>", re.IGNORECASE)
_TABLE_RULE = re.compile(r"^(?=.*-)(?=.*\|)[ |:-]++$\n?", re.MULTILINE)
_TABLE_EDGE = re.compile(r"^\| ?| ?(?<!\\)\|$", re.MULTILINE)
_WEB_ADDRESS = re.compile(r"https?://[\w-]+(\.[\w-]+)+(:\d+)?([/?#]\S*)?", re.ASCII)
_WORD = re.compile(r"[^\W_]+")


def from_markdown(source: str) -> Formatted:
    writer = _Writer()
    writer.blocks(SyntaxTreeNode(_parser().parse(source)).children, "\n\n")
    formatted = writer.result()
    # The parser drops what is nested too deeply. Whatever the reason, the words matter more than their formatting.
    shown = " ".join([formatted.text, *(span.detail for span in formatted.spans)])
    written = _WORD.findall(re.sub(r"&#?\w+;", " ", _LINE_BREAK.sub(" ", source)))
    is_whole = all(word in shown for word in set(written) - set(_WORD.findall(shown)))
    return formatted if is_whole and formatted.text.strip() else Formatted(source)


@cache
def _parser() -> MarkdownIt:
    class KeepsAddresses(MarkdownIt):
        def normalizeLink(self, url: str) -> str:
            return url

        def normalizeLinkText(self, link: str) -> str:
            return link

    # A table's rule would drop surplus cells, and a definition's, the whole line.
    return KeepsAddresses("js-default", {"maxNesting": 20}).disable(["table", "reference"])


class _Writer:
    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._length = 0
        self._spans: list[Span] = []
        self._indent = ""

    def result(self) -> Formatted:
        return Formatted("".join(self._pieces), sorted(self._spans, key=lambda span: (span.start, -span.end)))

    def blocks(self, nodes: list[SyntaxTreeNode], gap: str) -> None:
        for at, node in enumerate(nodes):
            self._write((gap + self._indent) * bool(at))
            self._block(node)

    def _block(self, node: SyntaxTreeNode) -> None:
        match node.type:
            case "paragraph":
                self._paragraph(node.children[0].content)
            case "heading":
                with self._styled("bold"):
                    self._paragraph(node.children[0].content)
            case "blockquote":
                with self._styled("blockquote"):
                    self.blocks(node.children, "\n\n")
            case "bullet_list" | "ordered_list":
                self.blocks(node.children, "\n")
            case "list_item":  # With the number that was written, which may be an order's.
                self._write(f"{node.info}{node.markup} " if node.info or node.markup == "+" else "• ")
                self._indent += "  "
                self.blocks(node.children, "\n")
                self._indent = self._indent[2:]
            case "fence" | "code_block":
                info = node.info.strip()
                is_language = re.fullmatch(r"[a-z][a-z+#]{0,15}", info) and node.content.strip()
                self._write(f"{info}\n" if info and not is_language else "")
                with self._styled("pre", info if is_language else ""):
                    self._write(node.content.rstrip("\n"))
            case "hr":
                self._write("———")

    def _paragraph(self, source: str) -> None:
        if _TABLE_RULE.search(source):
            source = _TABLE_EDGE.sub("", _TABLE_RULE.sub("", source))
        hidden = _LITERAL.sub(lambda match: match[0].translate(_HIDE), source)
        self._inline(SyntaxTreeNode(_parser().parseInline(hidden)))

    def _inline(self, parent: SyntaxTreeNode) -> None:
        for node in parent.children:
            match node.type:
                case "text" | "text_special":
                    self._write(_LINE_BREAK.sub("\n", node.content))
                case "softbreak" | "hardbreak":
                    self._write("\n" + self._indent)
                case "code_inline":
                    with self._styled("code"):
                        self._write(node.content)
                case "link" | "image":
                    self._link(node)
                case kind if kind in _STYLES:
                    with self._styled(_STYLES[kind]):
                        self._inline(node)
                case _:
                    self._inline(node)

    def _link(self, node: SyntaxTreeNode) -> None:
        """Only a sound web address hides behind its words. A channel may drop any other in silence."""
        url, start = str(node.attrs.get("href") or node.attrs.get("src") or "").translate(_SHOW), len(self._pieces)
        self._inline(node)
        words = "".join(self._pieces[start:])
        if not words.strip():
            self._write(url)
        elif _WEB_ADDRESS.fullmatch(url) and len(url) <= LONGEST_HIDDEN_URL and url != words:
            self._spans.append(Span("link", self._length - len(words), self._length, url))
        elif url.removeprefix("mailto:") not in ("", words):
            self._write(f" ({url})")
        if title := node.attrs.get("title"):
            self._write(f" ({title})")

    @contextmanager
    def _styled(self, style: Style, detail: str = "") -> Iterator[None]:
        start = self._length
        yield
        if self._length > start:
            self._spans.append(Span(style, start, self._length, detail))

    def _write(self, text: str) -> None:
        self._pieces.append(text.translate(_SHOW))
        self._length += len(text)
