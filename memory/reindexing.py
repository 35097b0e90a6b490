"""Makes the conversations of an older store searchable as new ones are: by names, answers and any language."""

from midrun.memory import inbox, names, outbox, search, sessions
from midrun.memory.database import Database, Tx

_ROWS_AT_ONCE = 200


async def catch_up(db: Database) -> None:
    """Newest first, in small transactions. An interrupted conversation is begun again."""
    while found := await db.read(lambda tx: tx.execute("SELECT max(session_id) FROM unindexed")[0][0]):
        after: tuple[int, int] | None = (0, 0)
        while after:
            after = await db.write(_index_some, found, *after)


def _index_some(tx: Tx, session_id: int, message_id: int, reply_id: int) -> tuple[int, int] | None:
    """Goes on after those two ids, and returns the last ones that it came to. None once it is done."""
    following = "session_id = ? AND id > ? ORDER BY id LIMIT ?"
    try:
        names.add(tx, session_id, sessions.lock(tx, session_id).title)
    except sessions.UnknownSession:
        messages, replies = [], []
    else:
        messages = inbox.table.select(tx, following, session_id, message_id, _ROWS_AT_ONCE)
        replies = outbox.table.select(tx, following, session_id, reply_id, _ROWS_AT_ONCE)
    for name in {each.item.sender.name for each in messages if each.item.role == "customer"}:
        names.add(tx, session_id, name)
    for message in messages:
        if message.state != "applied":
            inbox.index_anew(tx, message.id, message.item, message.content)
    for reply in replies:
        if reply.body.kind == "answer":
            search.remove(tx, reply.id, "outbox")
            search.add(tx, reply.id, reply.body.words, "outbox")
    if _ROWS_AT_ONCE in (len(messages), len(replies)):
        return messages[-1].id if messages else message_id, replies[-1].id if replies else reply_id
    tx.execute("DELETE FROM unindexed WHERE session_id = ?", session_id)
    return None
