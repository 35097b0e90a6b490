"""The store as people read it: one conversation whole, the last runs, and the backlog."""

from dataclasses import dataclass, field
from typing import Any

from midrun.memory import approvals, inbox, notes, outbox, runs, sessions
from midrun.memory.approvals import Approval
from midrun.memory.database import Tx
from midrun.memory.notes import PrivateNote
from midrun.memory.outbox import Reply
from midrun.memory.runs import Run
from midrun.memory.sessions import HAS_MESSAGES, PLAIN_MODE, Session, UnknownSession
from midrun.memory.table import T, Table
from midrun.memory.values import Answer, Attachment, Message, Mode, Step, ToolCall


@dataclass(frozen=True)
class RunView:
    run: Run
    calls: list[ToolCall]
    answer: str | None
    files: tuple[Attachment, ...] = ()
    buttons: tuple[str, ...] = ()
    """Those of the answer."""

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
    notes: list[PrivateNote] = field(default_factory=list)
    approvals: list[Approval] = field(default_factory=list)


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
    of_that_time = "session_id = ? AND created_at >= ? AND created_at < ? ORDER BY id"
    return Conversation(
        session,
        messages,
        [_run_view(tx, run) for run in found],
        [each for each in outbox.table.select(tx, of_that_time, session_id, *period) if each.body.kind != "alert"],
        has_earlier,
        notes.table.select(tx, of_that_time, session_id, *period),
        approvals.table.select(tx, of_that_time, session_id, *period),
    )


def _run_view(tx: Tx, run: Run) -> RunView:
    values = [entry.value for entry in runs.entries(tx, run)]
    calls = [call for value in values if isinstance(value, Step) for call in value.calls]
    answer = next((value for value in values if isinstance(value, Answer)), None)
    return RunView(run, calls, answer.text, answer.files, answer.buttons) if answer else RunView(run, calls, None)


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


def page_around(tx: Tx, session_id: int, moment: float, limit: int) -> int | None:
    """The `before` of the page that has this moment in its middle. None if that is the last page."""
    sql = """SELECT id FROM inbox WHERE session_id = ? AND accepted_at > ? AND state != 'applied'
             ORDER BY id LIMIT 1 OFFSET ?"""
    return next((int(row[0]) for row in tx.execute(sql, session_id, moment, limit // 2)), None)


def added_since(tx: Tx, table: Table[T], session_id: int, after: int, limit: int = 200) -> list[T]:
    """A session's newest rows above that id, newest first."""
    return table.select(tx, "session_id = ? AND id > ? ORDER BY id DESC LIMIT ?", session_id, after, limit)


def named(tx: Tx, name: str, agent: str, mode: Mode, channel: str | None) -> list[Session]:
    """The conversations with that key or, since a template can make keys differ from names, that address."""
    for column in ("key", "address"):
        where = f"{column} = ? AND agent = ? AND {PLAIN_MODE} = ? AND {HAS_MESSAGES} ORDER BY id"
        found = sessions.table.select(tx, where, name, agent, mode)
        if found := [each for each in found if channel in (None, each.channel)]:
            break
    return found


def backlog(tx: Tx) -> dict[str, int]:
    queries = {
        "unread_messages": "inbox WHERE state IN ('pending', 'ready')",
        "active_runs": "sessions WHERE run_id IS NOT NULL",
        "unsent_replies": "outbox WHERE state IN ('queued', 'sending')",
        "flagged_sessions": "sessions WHERE mode = 'live' AND flagged_at IS NOT NULL",
    }
    return {name: int(tx.execute(f"SELECT count(*) FROM {rows}")[0][0]) for name, rows in queries.items()}
