"""Fills a store with conversations for the benchmarks.

One turn of each wording is written by Python, and the database multiplies it, which is many times faster.
"""

import itertools
import json
import time

from midrun.memory import operators, outbox, saved_replies, tallies
from midrun.memory.database import Tx
from midrun.memory.table import dump
from midrun.memory.values import Answer, Content, Item, ModelCall, RunLog, Sender, Usage
from midrun.memory.words import index_terms
from midrun.tool_decorator import Caller

TURNS_EACH = 5
"""Of two messages, a run and a reply."""
LONG_ONES_TURNS = 5000
DAYS = 70
OPERATOR = "Operator 1"

PHRASES = [
    "Hello, where is my order",
    "The teapot arrived cracked, this is order",
    "How much does delivery cost for order",
    "Please cancel the kettle in order",
    "Здравствуйте, где мой заказ",
    "Сколько стоит доставка, заказ",
]
ANSWER = "Order ### has been shipped, and arrives on Friday."
CHANNELS = ("telegram", "whatsapp", "website", "http")

_FIRST_NAMES = ("Customer", "Buyer", "Visitor", "Client", "Shopper", "Покупатель", "Kunde")
_NUMBERS = "WITH RECURSIVE numbers(n) AS (SELECT CAST(? AS BIGINT) UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)"
_MEASURES = {"conversations": 1, "with_person": 1, "first_answer": 20, "waiting": 25, "cost": 1, "tokens": 1}


def fill(tx: Tx, conversations: int, long_turns: int = LONG_ONES_TURNS) -> None:
    """The middle conversation is the long one. One in 50 waits, one in 100 is held, one in 1,000 needs approval."""
    turns = (conversations - 1) * TURNS_EACH + long_turns
    began, gap = time.time() - DAYS * 86400, DAYS * 86400 / turns
    if tx.dialect == "postgres":
        tx.execute("SET LOCAL work_mem = '256MB'")
        tx.execute("SET LOCAL gin_pending_list_limit = '256MB'")
    else:
        tx.execute("PRAGMA cache_size = -1000000")
    _add_wordings(tx)
    tx.execute("CREATE TEMPORARY TABLE turns (n BIGINT, session BIGINT, name TEXT, at DOUBLE PRECISION)")
    long_one = conversations // 2
    first = (long_one - 1) * TURNS_EACH
    session = f"""CASE WHEN n < {first} THEN n / {TURNS_EACH} + 1 WHEN n < {first + long_turns} THEN {long_one}
                  ELSE (n - {long_turns}) / {TURNS_EACH} + 2 END"""
    sql = f"INSERT INTO turns {_NUMBERS} SELECT n + 1, {session}, CAST({session} AS TEXT), ? + n * ? FROM numbers"
    tx.execute(sql, 0, turns - 1, began, gap)
    _add_sessions(tx)
    _add_messages(tx)
    _add_answers(tx)
    _add_team(tx)
    _add_tallies(tx)
    if tx.dialect == "postgres":
        for index in ("search_stems", "outbox_search_stems"):  # As its vacuuming would, over the months.
            tx.execute("SELECT gin_clean_pending_list(?::regclass)", index)
        for table in ("sessions", "inbox", "history", "runs", "outbox", "notes", "approvals"):
            tx.execute(f"SELECT setval(pg_get_serial_sequence('{table}', 'id'), max(id)) FROM {table}")
        tx.execute("ANALYZE")


def _add_wordings(tx: Tx) -> None:
    """Each phrase, and each with "urgent". ### stands for the conversation's number."""
    tx.execute("CREATE TEMPORARY TABLE wordings (kind BIGINT PRIMARY KEY, item TEXT, stems TEXT)")
    for kind, (ending, phrase) in enumerate(itertools.product(["", ", urgent"], PHRASES)):
        item = Item("@@@", "chat-###", f"{phrase} ###{ending}", sender=Sender("chat-###", "Customer ###"))
        tx.execute("INSERT INTO wordings VALUES (?, ?, ?)", kind, dump(item), " ".join(index_terms(phrase + ending)))


def _add_sessions(tx: Tx) -> None:
    channel, first_name = _one_of(CHANNELS, "session"), _one_of(_FIRST_NAMES, "session")
    tx.execute(f"""
        INSERT INTO sessions (id, agent, mode, channel, key, title, address, held_by, flag, flagged_at, active_at)
        SELECT session, 'default', 'live', {channel}, 'chat-' || name, {first_name} || ' ' || name, 'chat-' || name,
               CASE WHEN {_rest("session", 100)} = 1 THEN '{OPERATOR}' END,
               CASE WHEN {_rest("session", 50)} = 0 THEN 'Asks for a person.' END,
               CASE WHEN {_rest("session", 50)} = 0 THEN max(at) END, max(at)
        FROM turns GROUP BY session, name
    """)
    folded = _one_of([each.lower() for each in _FIRST_NAMES], "id")
    tx.execute(f"INSERT INTO names SELECT id, {folded} || ' ' || CAST(id AS TEXT), title FROM sessions")


def _add_messages(tx: Tx) -> None:
    kinds = len(PHRASES)
    kind = f"{_rest('(2 * n + second + n / 7)', kinds)} + CASE WHEN {_rest('n', 25)} = 0 THEN {kinds} ELSE 0 END"
    messages = f"turns CROSS JOIN (SELECT 0 AS second UNION SELECT 1) pair CROSS JOIN wordings WHERE kind = {kind}"
    number = "CAST(2 * n + second AS TEXT)"
    tx.execute(
        f"""INSERT INTO inbox (id, session_id, item_id, ref, sender_id, state, item, content, passive, joined, run_id,
                               accepted_at, ready_at, read_at)
            SELECT 2 * n + second, session, {number}, {number}, 'chat-' || name, 'read',
                   replace(replace(item, '###', name), '@@@', {number}), ?, 0, second, n,
                   at + second, at + second, at + second FROM {messages} ORDER BY 1""",
        dump(Content()),
    )
    tx.execute(
        f"INSERT INTO search (rowid, stems) SELECT 2 * n + second, stems || ' ' || name FROM {messages} ORDER BY 1"
    )
    tx.execute(
        """INSERT INTO history (id, session_id, run_id, kind, message_id, body)
           SELECT 3 * n + part, session, n, CASE WHEN part < 2 THEN 'message' ELSE 'answer' END,
                  CASE WHEN part < 2 THEN 2 * n + part END, CASE WHEN part = 2 THEN replace(?, '###', name) END
           FROM turns CROSS JOIN (SELECT 0 AS part UNION SELECT 1 UNION SELECT 2) parts ORDER BY 1""",
        dump(Answer(ANSWER)),
    )


def _add_answers(tx: Tx) -> None:
    log = RunLog("model", Usage(900, 40), [ModelCall(111, 222, "cancelled"), ModelCall(222, 333, "used")])
    tx.execute(
        """INSERT INTO runs (id, session_id, status, received_messages, history_after, history_through, log, started_at,
                             ended_at)
           SELECT n, session, 'completed', 1, 3 * n - 1, 3 * n + 2,
                  replace(replace(replace(?, ':111.0', ':' || at), ':222.0', ':' || (at + 1)),
                          ':333.0', ':' || (at + 3)),
                  at, at + 3 FROM turns""",
        dump(log),
    )
    tx.execute(
        """INSERT INTO outbox (id, session_id, run_id, mailbox, number, address, body, state, created_at, queued_at)
           SELECT n, session, n, 'default/live/http/' || name, n, 'chat-' || name, replace(?, '###', name), 'sent',
                  at + 3, at + 3 FROM turns""",
        dump(outbox.Body(ANSWER)),
    )
    stems = " ".join(index_terms(ANSWER))
    tx.execute("INSERT INTO outbox_search (rowid, stems) SELECT n, ? || name FROM turns", f"{stems} ")


def _add_team(tx: Tx) -> None:
    for number in range(1, 21):
        operators.add(tx, f"Operator {number}", operators.hashed(f"Operator {number}"))
        saved_replies.save(tx, f"reply-{number}", ANSWER)
    tx.execute("INSERT INTO visits SELECT id, ?, id * 10, 0, 0 FROM sessions", OPERATOR)
    tx.execute(
        f"INSERT INTO notes SELECT id, id, '', ?, 'Voucher', active_at FROM sessions WHERE {_rest('id', 10)} = 0",
        OPERATOR,
    )
    tx.execute("INSERT INTO notes_search (rowid, stems) SELECT id, 'voucher' FROM notes")
    tx.execute(
        f"""INSERT INTO approvals (id, session_id, run_id, history_after, asked_by, caller, tool, arguments, created_at,
                                   expires_at, alerted)
            SELECT id, id, 0, 0, 0, ?, 'refund', ?, active_at, ?, 1 FROM sessions WHERE {_rest("id", 1000)} = 7""",
        dump(Caller("", "", "", "http", "default", "live")),
        json.dumps({"amount": 40}),
        time.time() + 365 * 86400,
    )


def _add_tallies(tx: Tx) -> None:
    rows = [(measure, str(band)) for measure, bands in _MEASURES.items() for band in range(bands)]
    rows += [("reason", f"Reason {number}") for number in range(7)]
    for ago, channel, (measure, kind) in itertools.product(range(90), CHANNELS, rows):
        values = (tallies.day_of(time.time() - ago * 86400), channel, measure, kind)
        tx.execute(
            "INSERT INTO tallies VALUES (?, ?, ?, ?, ?, ?)", *values, 70 if measure == "with_person" else 350, 900.0
        )


def _rest(number: str, divisor: int) -> str:
    """Without %, which PostgreSQL's driver takes for a parameter."""
    return f"({number} - {number} / {divisor} * {divisor})"


def _one_of(choices: list[str] | tuple[str, ...], number: str) -> str:
    cases = " ".join(f"WHEN {at} THEN '{choice}'" for at, choice in enumerate(choices))
    return f"CASE {_rest(number, len(choices))} {cases} END"
