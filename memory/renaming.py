"""Moves what is stored for an agent to its new name."""

from dataclasses import replace

from midrun.memory import outbox, sessions
from midrun.memory.database import Tx


def rename_agent(tx: Tx, old: str, new: str) -> tuple[int, int]:
    """Returns how many sessions moved, and how many stayed because the new name has begun one with their key."""
    moved = stayed = 0
    for session in sessions.table.select(tx, "agent = ?", old):
        if sessions.find(tx, replace(session.full_key, agent=new)):
            stayed += 1
        else:
            sessions.table.update(tx, session.id, agent=new)
            moved += 1
    for name, last_number in tx.execute(
        "SELECT * FROM mailboxes WHERE substr(mailbox, 1, ?) = ?", len(old) + 1, f"{old}/"
    ):
        _move_mailbox(tx, name, new + name.removeprefix(old), last_number)
    for (route,) in tx.execute("SELECT DISTINCT route FROM sent_parts"):
        if route.startswith(f"{old}/"):
            sql = """UPDATE sent_parts SET route = ? WHERE route = ?
                     AND ref NOT IN (SELECT ref FROM sent_parts WHERE route = ?)"""
            tx.execute(sql, renamed := new + route.removeprefix(old), route, renamed)
    tx.execute(
        "DELETE FROM moved_chats WHERE agent = ? AND chat IN (SELECT chat FROM moved_chats WHERE agent = ?)", old, new
    )
    for (route,) in tx.execute("SELECT route FROM bookmarks WHERE substr(route, 1, ?) = ?", len(old) + 1, f"{old}/"):
        tx.execute("DELETE FROM bookmarks WHERE route = ?", renamed := new + route.removeprefix(old))
        tx.execute("UPDATE bookmarks SET route = ? WHERE route = ?", renamed, route)
    tx.execute("UPDATE moved_chats SET agent = ? WHERE agent = ?", new, old)
    return moved, stayed


def _move_mailbox(tx: Tx, old: str, new: str, last_number: int) -> None:
    if tx.execute("INSERT INTO mailboxes VALUES (?, ?) ON CONFLICT DO NOTHING RETURNING mailbox", new, last_number):
        tx.execute("UPDATE outbox SET mailbox = ? WHERE mailbox = ?", new, old)
    else:  # Its numbers are taken, so what is still owed goes behind them.
        for reply in outbox.table.select(tx, "mailbox = ? AND state NOT IN ('sent', 'cancelled') ORDER BY number", old):
            outbox.table.update(tx, reply.id, mailbox=new, number=outbox.next_number(tx, new))
    tx.announce("reply", new)
