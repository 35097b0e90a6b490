"""The store as people read it: lists of conversations and runs, and one conversation whole."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from midrun.memory import inbox, outbox, runs, search, sessions
from midrun.memory.database import Tx
from midrun.memory.outbox import Reply
from midrun.memory.runs import Run
from midrun.memory.sessions import Session, UnknownSession
from midrun.memory.values import Answer, Message, Mode, Step, ToolCall

SEARCH_REACHES = (400, 2000, 20_000)

_IDS_AT_ONCE = 250
# A title comes with the first message: chats that only ever got a notice have none.
_HAS_MESSAGES = "title != ''"


@dataclass(frozen=True)
class RunView:
    run: Run
    calls: list[ToolCall]
    answer: str | None

    def record(self, session: str) -> dict[str, Any]:
        """The run as `runs.jsonl`, `midrun runs` and the APIs give it."""
        run, usage = self.run, self.run.log.usage
        return {
            "session": session,
            "status": run.status,
            "reply": self.answer,
            "received_messages": run.received_messages,
            "discarded_drafts": run.log.discarded_drafts,
            "tool_calls": [
                {
                    "name": call.name,
                    "arguments": call.arguments if (parsed := call.parsed_arguments) is None else parsed,
                    "status": call.status,
                    "result": call.result,
                }
                for call in self.calls
            ],
            "usage": usage.record(),
            "seconds": round(run.ended_at - run.started_at, 3) if run.ended_at else None,
            "model": run.log.model,
            "error": run.error,
        }


@dataclass(frozen=True)
class Conversation:
    session: Session
    messages: list[Message]
    runs: list[RunView]
    replies: list[Reply]
    has_earlier: bool = False


@dataclass(frozen=True)
class Listed:
    session: Session
    message: Message | None
    """The newest message, or the one that a search found."""
    undelivered: bool = False
    """One of its replies failed, or may not have arrived."""


def conversation(tx: Tx, session_id: int, limit: int = 2**31, before: int | None = None) -> Conversation:
    """The last `limit` messages before a given one, with the runs and replies of that time."""
    session = sessions.table.get(tx, session_id)
    if session is None:
        raise UnknownSession(session_id)
    messages = inbox.newest(tx, session_id, limit + 1, before or 2**62)[::-1]
    has_earlier = len(messages) > limit
    messages = messages[-limit:]
    following = inbox.table.get(tx, before) if before else None
    period = (messages[0].accepted_at if has_earlier else 0, following.accepted_at if following else 1e18)
    found = runs.table.select(
        tx, "session_id = ? AND started_at >= ? AND started_at < ? ORDER BY id", session_id, *period
    )
    replies = outbox.table.select(
        tx, "session_id = ? AND created_at >= ? AND created_at < ? ORDER BY id", session_id, *period
    )
    replies = [reply for reply in replies if reply.body.kind != "alert"]
    return Conversation(session, messages, [_run_view(tx, run) for run in found], replies, has_earlier)


def _run_view(tx: Tx, run: Run) -> RunView:
    values = [entry.value for entry in runs.entries(tx, run)]
    calls = [call for value in values if isinstance(value, Step) for call in value.calls]
    return RunView(run, calls, next((value.text for value in values if isinstance(value, Answer)), None))


def recent_runs(
    tx: Tx, limit: int, key: str | None = None, agent: str | None = None, mode: Mode | None = None
) -> list[tuple[Session, RunView]]:
    """The last runs, oldest first."""
    filters = {name: value for name, value in {"key": key, "agent": agent, "mode": mode}.items() if value}
    where = " AND ".join([f"sessions.{name} = ?" for name in filters] or ["TRUE"])
    sql = f"""SELECT {runs.table.columns} FROM runs JOIN sessions ON sessions.id = session_id
              WHERE {where} ORDER BY runs.id DESC LIMIT ?"""
    found = [runs.table.parse(row) for row in tx.execute(sql, *filters.values(), limit)]
    return [(session, _run_view(tx, run)) for run in found[::-1] if (session := sessions.table.get(tx, run.session_id))]


def page_around(tx: Tx, session_id: int, message_id: int, limit: int) -> int | None:
    """The `before` of the page that has this message in its middle. None if that is the last page."""
    sql = "SELECT id FROM inbox WHERE session_id = ? AND id > ? AND state != 'applied' ORDER BY id LIMIT 1 OFFSET ?"
    return next((int(row[0]) for row in tx.execute(sql, session_id, message_id, limit // 2)), None)


def named(tx: Tx, name: str, agent: str, mode: Mode, channel: str | None) -> list[Session]:
    """The conversations with that key or, since a template can make keys differ from names, that address."""
    for column in ("key", "address"):
        where = f"{column} = ? AND agent = ? AND mode = ? AND {_HAS_MESSAGES} ORDER BY id"
        found = sessions.table.select(tx, where, name, agent, mode)
        if found := [each for each in found if channel in (None, each.channel)]:
            break
    return found


def listing(tx: Tx, mode: Mode, limit: int, skip: int = 0) -> list[Listed]:
    """Conversations that wait for a person, longest first, and then the others, newest first."""
    flagged = "mode = ? AND flagged_at IS NOT NULL ORDER BY flagged_at LIMIT ? OFFSET ?"
    found = sessions.table.select(tx, flagged, mode, limit, skip)
    skip = 0 if found or not skip else skip - count_flagged(tx, mode)
    others = f"mode = ? AND flagged_at IS NULL AND {_HAS_MESSAGES} ORDER BY active_at DESC LIMIT ? OFFSET ?"
    found += sessions.table.select(tx, others, mode, limit - len(found), max(skip, 0))
    return [_with_newest(tx, each) for each in found]


def _with_newest(tx: Tx, session: Session) -> Listed:
    return _listed(tx, session, next(iter(inbox.newest(tx, session.id)), None))


def _listed(tx: Tx, session: Session, message: Message | None) -> Listed:
    undelivered = outbox.table.select(tx, "session_id = ? AND state IN ('failed', 'uncertain')", session.id)
    return Listed(session, message, any(reply.body.kind != "alert" for reply in undelivered))


def count_flagged(tx: Tx, mode: Mode = "live") -> int:
    return int(tx.execute("SELECT count(*) FROM sessions WHERE mode = ? AND flagged_at IS NOT NULL", mode)[0][0])


def matching(tx: Tx, query: str, limit: int, mode: Mode | None = None) -> list[Listed]:
    """Conversations with that key or title, and then those with a message that matches, by their newest match."""
    name = query.strip()
    exact = sessions.table.select(tx, f"key = ? AND {_HAS_MESSAGES} ORDER BY id", name)
    exact += sessions.table.select(tx, "title = ? ORDER BY active_at DESC LIMIT ?", name, limit) if name else []
    found = {each.id: _with_newest(tx, each) for each in exact if mode in (None, each.mode)}
    for message_id, session_id, its_mode in _matches(tx, query):
        if len(found) >= limit:
            break
        if session_id not in found and mode in (None, its_mode) and (session := sessions.table.get(tx, session_id)):
            found[session_id] = _listed(tx, session, inbox.table.get(tx, message_id))
    return list(found.values())[:limit]


def _matches(tx: Tx, query: str) -> Iterator[tuple[int, int, Mode]]:
    """Matching messages, newest first. The search reaches further only if a few conversations hold all the first."""
    seen = 0
    for reach in SEARCH_REACHES:
        ids = search.message_ids(tx, query, reach)
        for start in range(seen, len(ids), _IDS_AT_ONCE):
            some = ids[start : start + _IDS_AT_ONCE]
            sql = f"""SELECT inbox.id, session_id, mode FROM inbox JOIN sessions ON sessions.id = session_id
                      WHERE inbox.id IN ({", ".join("?" * len(some))}) ORDER BY inbox.id DESC"""
            yield from tx.execute(sql, *some)
        if (seen := len(ids)) < reach:
            return


def backlog(tx: Tx) -> dict[str, int]:
    queries = {
        "unread_messages": "inbox WHERE state IN ('pending', 'ready')",
        "active_runs": "sessions WHERE run_id IS NOT NULL",
        "unsent_replies": "outbox WHERE state IN ('queued', 'sending')",
    }
    counts = {name: int(tx.execute(f"SELECT count(*) FROM {rows}")[0][0]) for name, rows in queries.items()}
    return counts | {"flagged_sessions": count_flagged(tx)}
