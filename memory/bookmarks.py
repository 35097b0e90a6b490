"""For each route: when its channel began to listen, and up to when it has heard everything."""

from midrun.memory.database import Tx


def begin(tx: Tx, route: str, now: float) -> tuple[float, float]:
    tx.execute("INSERT INTO bookmarks VALUES (?, ?, ?) ON CONFLICT DO NOTHING", route, now, now)
    began_at, heard_until = tx.execute("SELECT began_at, heard_until FROM bookmarks WHERE route = ?", route)[0]
    return began_at, heard_until


def move(tx: Tx, route: str, heard_until: float) -> None:
    tx.execute("UPDATE bookmarks SET heard_until = ? WHERE route = ?", heard_until, route)
