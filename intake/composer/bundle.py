"""Joins the composer's scripts and styles with a page's own into one script, which needs no further request."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from midrun.intake.composer.words import words_in
from midrun.intake.web import MOST_FILES

_STATIC = Path(__file__).parent / "static"
_SHARED = [_STATIC / name for name in ("dom.js", "outbox.js", "recorder.js", "composer.js", "composer.css")]
_COMMENT = re.compile(r"^\s*/\*.*?\*/|(?:^|\s)// [^\n]*", re.MULTILINE | re.DOTALL)
# Of each match, only the groups are kept: a string whole, or a sign without what is needless around it.
_NEEDLESS = {
    ".js": re.compile(
        r"""("[^"\n]*"|`[^`\n]*`) | \((\w+)\)(?=\ =>) | ,\s*([)\]}])\s* | ;\s*(})\s*
          | \s*([{}()\[\];,:=?|&<>*!])\s* | \ ([-+/]=?)\ """,
        re.VERBOSE,
    ),
    ".css": re.compile(r"""("[^"\n]*") | ;\s*(})\s* | \s*([{};,>!]|:(?=\ ))\s*""", re.VERBOSE),
}


def bundle(own: Sequence[Path], language: str, reworded: Mapping[str, str], **config: object) -> str:
    """The scripts find `config` under that name. It has to give the limits, as `megabytes` and `characters`."""
    code, styles = (
        "".join(_compact(path) for path in [*_SHARED, *own] if path.suffix == suffix) for suffix in (".js", ".css")
    )
    config |= {"styles": styles, "words": {**words_in(language), **reworded}, "language": language, "files": MOST_FILES}
    values = json.dumps(config, ensure_ascii=False, separators=(",", ":"))
    return f'(()=>{{"use strict";const config={values};{code}}})()\n'


@cache
def _compact(path: Path) -> str:
    """Without comments and needless signs. It is meant for these files as they are written, and for no others."""
    source = _COMMENT.sub("", path.read_text(encoding="utf-8")).replace("const ", "let ")
    return _NEEDLESS[path.suffix].sub(lambda match: "".join(filter(None, match.groups())), source).strip()
