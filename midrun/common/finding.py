from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """A line of `midrun doctor`."""

    state: Literal["ok", "note", "FAIL"]
    subject: str
    text: str
    fix: str = ""
