"""Opens an agent's knowledge folder."""

from pathlib import Path
from typing import TYPE_CHECKING

from midrun.agent.knowledge.search import Knowledge
from midrun.errors import UserError
from midrun.media.documents import read_document
from midrun.media.errors import MediaError

if TYPE_CHECKING:
    pass

KNOWLEDGE_CHARS = 5_000_000


def open_knowledge(agent: str, folder: Path) -> Knowledge:
    if not folder.is_dir():
        raise UserError(f"agents.{agent}.knowledge: the folder {folder} does not exist")
    return Knowledge(folder, _knowledge_text)


def _knowledge_text(path: Path) -> str:
    try:
        return read_document(path, KNOWLEDGE_CHARS, max_pictures=0).text
    except MediaError as error:
        raise ValueError(str(error)) from None
