"""What a tool returned, as text for a model and as files of the session."""

import json

from midrun.agent.session import run_transactions
from midrun.agent.session.run_transactions import FencingToken
from midrun.agent.tools.files import files_in, store_file, with_references
from midrun.memory.store import Store
from midrun.memory.values import Attachment
from midrun.values import File, Reply


async def keep_files(value: object, store: Store, token: FencingToken) -> dict[File, Attachment]:
    """Make the files in a value the session's. Raises OSError or TooLarge."""
    if isinstance(value, str) or not (found := files_in(value)):
        return {}
    async with store.new_files() as files:
        stored = {each: await store_file(each, files) for each in found}
        await store.db.write(run_transactions.link_files, token, [each.identity for each in stored.values()])
    return stored


def as_json(value: object, stored: dict[File, Attachment]) -> str:
    return json.dumps(with_references(value, stored), ensure_ascii=False, separators=(",", ":"))


def as_text(value: object, stored: dict[File, Attachment]) -> str:
    if value is None or isinstance(value, File | Reply):
        return value.text if isinstance(value, Reply) and value.text else "Done."
    return value if isinstance(value, str) else as_json(value, stored)
