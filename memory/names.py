"""The names in each conversation, its own and its members', found by any part."""

import unicodedata

from midrun.memory.database import Tx

_MOST_WORDS = 8
_LOOKED_AT = 2000
# These carry no accent that Unicode could take off.
_PLAIN = str.maketrans("łøđı", "lodi")


def folded(name: str) -> str:
    """Without case or accents, so that «ё» is «е», and with single spaces."""
    letters = (each for each in unicodedata.normalize("NFKD", name.casefold()) if not unicodedata.combining(each))
    return " ".join("".join(letters).translate(_PLAIN).replace("\0", "").split())


def add(tx: Tx, session_id: int, name: str) -> None:
    if name := name[:200].strip():
        tx.execute("INSERT INTO names VALUES (?, ?, ?) ON CONFLICT DO NOTHING", session_id, folded(name)[:400], name)


def of_session(tx: Tx, session_id: int, limit: int) -> list[str]:
    sql = "SELECT name FROM names WHERE session_id = ? ORDER BY folded LIMIT ?"
    return [row[0] for row in tx.execute(sql, session_id, limit)]


def matching(tx: Tx, query: str) -> tuple[dict[int, str], dict[int, str]]:
    """Names that hold every word of the query, by session: those whose words begin so, and the others."""
    words = folded(query).split()[:_MOST_WORDS]
    beginning: dict[int, str] = {}
    inside: dict[int, str] = {}
    if words:
        place = "instr" if tx.dialect == "sqlite" else "strpos"
        where = " AND ".join([f"{place}(folded, ?) > 0"] * len(words))
        # Reading the table straight through is several times faster than by its index, hence the sum.
        sql = f"SELECT session_id, folded, name FROM names WHERE {where} ORDER BY session_id + 0 DESC LIMIT ?"
        for session_id, plain, name in tx.execute(sql, *words, _LOOKED_AT):
            begins = all(f" {word}" in f" {plain}" for word in words)
            (beginning if begins else inside)[session_id] = name
    return beginning, inside
