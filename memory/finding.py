"""Finding conversations: by a name, or by what was said in them."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from midrun.memory import inbox, listing, names, notes, outbox, search, sessions
from midrun.memory.database import Tx
from midrun.memory.listing import Listed, Selection
from midrun.memory.notes import PrivateNote
from midrun.memory.outbox import Reply
from midrun.memory.search import Source
from midrun.memory.sessions import HAS_MESSAGES
from midrun.memory.table import marks
from midrun.memory.values import Message

SEARCH_REACHES = (search.ENOUGH, 1800, *[2000] * 9)
"""How many more matches each further look takes in."""

_TIMES: dict[Source, str] = {"inbox": "accepted_at", "outbox": "created_at", "notes": "created_at"}

Match = Message | Reply | PrivateNote | str
"""What a search found in a conversation. Text is a name."""


@dataclass(frozen=True)
class Found:
    listed: Listed
    match: Match


class _Hit(NamedTuple):
    at: float
    id: int
    session_id: int
    source: Source


def matching(tx: Tx, selection: Selection, query: str, limit: int, skip: int = 0) -> list[Found]:
    """By key, by the beginnings of a name, by the newest words that match, and last by the inside of a name."""
    query = query.strip()
    sql = f"SELECT id, title FROM sessions WHERE {{}} = ? AND {HAS_MESSAGES} LIMIT 500"
    exact = dict(tx.execute(sql.format("key"), query) + tx.execute(sql.format("title"), query))
    beginning, inside = names.matching(tx, query)
    hits = heapq.merge(*(_hits(tx, selection, query, source) for source in search.INDEXES), reverse=True)
    candidates: Iterator[tuple[int, _Hit | str]] = chain(
        _newest_first(tx, selection, exact),
        _newest_first(tx, selection, beginning),
        ((hit.session_id, hit) for hit in hits),
        _newest_first(tx, selection, inside),
    )
    best: dict[int, _Hit | str] = {}
    for session_id, match in candidates:
        best.setdefault(session_id, match)
        if len(best) >= skip + limit:
            break
    ids = list(best)[skip:]
    found = sorted(sessions.table.select(tx, f"id IN ({marks(ids)})", *ids), key=lambda each: ids.index(each.id))
    said = _said(tx, [hit for each in ids if isinstance(hit := best[each], _Hit)])
    return [
        Found(listed, said.get(listed.session.id) or str(best[listed.session.id]))
        for listed in listing.described(tx, found, selection.operator)
    ]


def _newest_first(tx: Tx, selection: Selection, named: dict[int, str]) -> Iterator[tuple[int, str]]:
    where, values = selection.where()
    sql = f"SELECT active_at, id, {where} FROM sessions WHERE id IN ({marks(named)})"
    for _, session_id, is_selected in sorted(tx.execute(sql, *values, *named) if named else [], reverse=True):
        if is_selected:
            yield session_id, named[session_id]


def _hits(tx: Tx, selection: Selection, query: str, source: Source) -> Iterator[_Hit]:
    """Each conversation's newest, newest first. It looks further only if a few conversations hold all the first."""
    (where, values), before = selection.where(), 2**62
    for reach in SEARCH_REACHES:
        if ids := search.message_ids(tx, query, reach, source, before):
            sql = f"""SELECT max({_TIMES[source]}), max(id), session_id FROM {source} WHERE id IN ({marks(ids)})
                      GROUP BY session_id HAVING (SELECT {where} FROM sessions WHERE id = session_id) ORDER BY 1 DESC"""
            yield from (_Hit(at, said, session_id, source) for at, said, session_id in tx.execute(sql, *ids, *values))
        if len(ids) < search.ENOUGH:
            return
        before = ids[-1]


def _said(tx: Tx, hits: list[_Hit]) -> dict[int, Match]:
    found: dict[int, Match] = {}
    for source, table in (("inbox", inbox.table), ("outbox", outbox.table), ("notes", notes.table)):
        if ids := [hit.id for hit in hits if hit.source == source]:
            found |= {each.session_id: each for each in table.select(tx, f"id IN ({marks(ids)})", *ids)}
    return found
