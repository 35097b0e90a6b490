from dataclasses import dataclass, field


@dataclass
class Received:
    """One thing that reached the customer."""

    raw: dict
    text: str = ""
    files: list = field(default_factory=list)
    buttons: list = field(default_factory=list)
