"""Checks the stored history of a fault run against what was sent."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from midrun import wiring
from midrun.memory import history, outbox, sessions, views
from midrun.memory.database import Tx
from midrun.memory.values import Answer, Message, SessionKey
from scripts.faults.traffic import LABEL, Traffic
from scripts.stage import Stage

SETTLE_SECONDS = 120


async def judge(stage: Stage, traffic: Traffic, *, runs_may_fail: bool = False) -> list[str]:
    """Waits for the work to finish, prints what happened, and returns what went wrong."""
    async with wiring.open_store(stage.settings) as store:
        deadline = time.monotonic() + SETTLE_SECONDS
        while (is_busy := await store.db.read(_is_busy)) and time.monotonic() < deadline:
            await asyncio.sleep(0.25)
        problems, counts = ["work is stranded"] * is_busy, Counter[str]()
        received = Counter(message["text"] for message in stage.telegram.sent)
        for chat, labels in traffic.sent.items():
            found = await store.db.read(lambda tx, *given: list(_check(tx, *given)), chat, labels, received, counts)
            problems += [f"{chat}: {problem}" for problem in found]
    record = stage.folder / "cancelled.txt"
    cancelled = Counter(record.read_text().split() if record.exists() else [])
    problems += [f"{order} was cancelled {times} times" for order, times in cancelled.items() if times > 1]
    problems += [f"{counts['failed runs']} runs failed"] * bool(counts["failed runs"] and not runs_may_fail)
    problems += stage.model.violations + stage.telegram.violations
    counts |= Counter({"messages": traffic.count, "tool calls with side effects": cancelled.total()})
    print(", ".join(f"{name}: {count}" for name, count in sorted(counts.items())))
    print("\n".join(problems[:20]) or "No message was lost, doubled, reordered or left unanswered.")
    return problems


def _is_busy(tx: Tx) -> bool:
    backlog = views.backlog(tx)
    unsent = [name for name in outbox.unsent_mailboxes(tx) if "/telegram/" in name]
    return bool(backlog["unread_messages"] or backlog["active_runs"] or unsent)


def _check(tx: Tx, chat: str, labels: list[str], received: Counter[str], counts: Counter[str]) -> Iterator[str]:
    is_telegram = chat.startswith("t")
    key = SessionKey("default", "live", "telegram" if is_telegram else "http", chat[1:] if is_telegram else chat)
    if (session := sessions.find(tx, key)) is None:
        yield "nothing was stored"
        return
    entries, conversation = history.entries(tx, session.id), views.conversation(tx, session.id)
    if [_label(entry.value) for entry in entries if isinstance(entry.value, Message)] != labels:
        yield "messages were lost, doubled or reordered"
    if any(one.run_id > other.run_id for one, other in pairwise(entries) if one.run_id and other.run_id):
        yield "a run wrote after its end"
    for view in conversation.runs:
        own = [entry.value for entry in entries if entry.run_id == view.run.id]
        answers = [each for each in own if isinstance(each, Answer)]
        if view.run.status != "completed":
            counts["failed runs"] += 1
        elif not answers and view.calls and view.calls[-1].status == "skipped":
            counts["runs that passed a call on"] += 1
        elif len(answers) != 1:
            yield f"run {view.run.id} has {len(answers)} answers"
        elif not answers[0].text.endswith(_label([each for each in own if isinstance(each, Message)][-1])):
            yield f"run {view.run.id} gave a stale answer"
        counts["unknown outcomes"] += sum(call.status == "unknown" for call in view.calls)
    counts["runs"] += len(conversation.runs)
    counts["unreadable files"] += sum(bool(message.content.error) for message in conversation.messages)
    for reply in conversation.replies if is_telegram else []:
        counts["Telegram replies"] += 1
        counts["repeated replies"] += reply.body.kind == "answer" and received[reply.body.text] > 1
        if not received[reply.body.text]:
            yield f"reply {reply.id} did not arrive"


def _label(message: Message) -> str:
    return "".join(LABEL.findall(message.item.text))
