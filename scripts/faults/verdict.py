"""Checks the stored history of a fault run against what was sent."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from midrun import wiring
from midrun.memory import approvals, history, inbox, outbox, sessions, views
from midrun.memory.database import Tx
from midrun.memory.sessions import Session
from midrun.memory.values import Answer, Entry, Message, SessionKey
from scripts.faults.agents import LABEL, RECORD
from scripts.faults.traffic import Traffic
from scripts.stage import Stage

SETTLE_SECONDS = 120


async def judge(stage: Stage, traffic: Traffic, *, runs_may_fail: bool = False) -> list[str]:
    """Waits for the work to finish, prints what happened, and returns what went wrong."""
    async with wiring.open_store(stage.settings) as store:
        deadline = time.monotonic() + SETTLE_SECONDS
        while (is_busy := await store.db.read(_is_busy, traffic)) and time.monotonic() < deadline:
            await asyncio.sleep(0.25)
        await asyncio.sleep(1)  # The last reply is still on its way to a browser.
        record = stage.folder / RECORD
        checks = _Checks(traffic, Counter(record.read_text().split() if record.exists() else []))
        problems = ["work is stranded"] * is_busy
        for chat in traffic.sent:
            problems += [f"{chat}: {problem}" for problem in await store.db.read(checks.problems_of, chat)]
    counts = checks.counts
    problems += [f"{order} was cancelled {times} times" for order, times in checks.cancelled.items() if times > 1]
    problems += [] if runs_may_fail else checks.failures
    counts["failed runs"] = len(checks.failures)
    for fake in {stage.model, *(line.fake for line in traffic.lines.values() if line.fake)}:
        problems += fake.violations
    counts |= Counter({"messages": traffic.count, "tool calls with side effects": checks.cancelled.total()})
    print(", ".join(f"{name}: {count}" for name, count in sorted(counts.items())))
    print("\n".join(problems[:20]) or "No message was lost, doubled, reordered or left unanswered.")
    return problems


def _session_of(tx: Tx, traffic: Traffic, chat: str) -> Session | None:
    line = traffic.lines[chat[0]]
    return sessions.find(tx, SessionKey("default", "live", line.channel, line.key(int(chat[1:]))))


def _is_busy(tx: Tx, traffic: Traffic) -> bool:
    backlog = views.backlog(tx)
    collected = {outbox.route("default", "live", line.channel) for line in traffic.lines.values() if line.fake}
    if backlog["unread_messages"] or backlog["active_runs"] or collected & outbox.unsent_by_route(tx).keys():
        return True
    for chat, labels in traffic.sent.items():  # A channel can still be catching up.
        last = (session := _session_of(tx, traffic, chat)) and inbox.last_from_customer(tx, session.id)
        if not last or _label(last) != labels[-1]:
            return True
    return approvals.next_to_expire(tx) is not None


@dataclass
class _Checks:
    traffic: Traffic
    cancelled: Counter[str]
    counts: Counter[str] = field(default_factory=Counter)
    failures: list[str] = field(default_factory=list)

    def problems_of(self, tx: Tx, chat: str) -> list[str]:
        if (session := _session_of(tx, self.traffic, chat)) is None:
            return ["nothing was stored"]
        entries, conversation = history.entries(tx, session.id), views.conversation(tx, session.id)
        return [
            *_check_order(entries, self.traffic.sent[chat]),
            *self._check_runs(entries, conversation),
            *self._check_effects(tx, session, conversation, chat),
            *self._check_replies(conversation, chat),
        ]

    def _check_runs(self, entries: list[Entry], conversation: views.Conversation) -> Iterator[str]:
        for view in conversation.runs:
            answers = [entry for entry in entries if entry.run_id == view.run.id and isinstance(entry.value, Answer)]
            if view.run.status != "completed":
                self.failures.append(f"run {view.run.id} failed: {view.run.error}")
            elif not answers and view.calls and view.calls[-1].status == "skipped":
                self.counts["runs that passed a call on"] += 1
            elif len(answers) != 1:
                yield f"run {view.run.id} has {len(answers)} answers"
        self.counts["runs"] += len(conversation.runs)
        self.counts["unreadable files"] += sum(bool(message.content.error) for message in conversation.messages)

    def _check_effects(self, tx: Tx, session: Session, conversation: views.Conversation, chat: str) -> Iterator[str]:
        """A kill between recording a call and making it leaves it unmade. That must be flagged for a person."""
        calls = [call for view in conversation.runs for call in view.calls]
        unknown = {"".join(LABEL.findall(call.arguments)) for call in calls if call.status == "unknown"}
        self.counts["unknown outcomes"] += len(unknown)
        if unknown and not session.flag:
            yield "a call's outcome is unknown, and nobody was told"
        asked = [order for order in self.traffic.cancellations if order.startswith(f"{chat}#")]
        decided = [
            ("".join(LABEL.findall(each.arguments)), each.state) for each in approvals.of_session(tx, session.id)
        ]
        if self.traffic.approvals:
            self.counts.update(f"approvals {state}" for _, state in decided)
            yield from (
                f"the approval of {order} is {state}" for order, state in decided if state not in ("used", "rejected")
            )
            due = {order for order, state in decided if state == "used"}
            yield from (
                f"{order} was cancelled without approval"
                for order in asked
                if self.cancelled[order] and order not in due
            )
        else:
            due = set(asked if self.traffic.handler else [])  # The scripted model looks only at the last few messages.
        yield from (f"{order} was not cancelled" for order in due - unknown if not self.cancelled[order])

    def _check_replies(self, conversation: views.Conversation, chat: str) -> Iterator[str]:
        line = self.traffic.lines[chat[0]]
        self.counts[f"messages by {type(line).__name__}"] += len(self.traffic.sent[chat])
        received = Counter(line.received())
        for reply in conversation.replies if line.fake else []:
            self.counts["replies"] += 1
            self.counts["repeated replies"] += reply.body.kind == "answer" and received[reply.body.text] > 1
            if not received[reply.body.text]:
                yield f"reply {reply.id} did not arrive"


def _check_order(entries: list[Entry], labels: list[str]) -> Iterator[str]:
    read = []
    for entry in entries:
        if isinstance(entry.value, Message) and entry.value.item.role == "customer":
            read.append(_label(entry.value))
        elif isinstance(entry.value, Answer) and not entry.value.text.endswith(read[-1]):
            yield f"run {entry.run_id} gave a stale answer"
    if read != labels:
        lost, doubled = Counter(labels) - Counter(read), Counter(read) - Counter(labels)
        yield f"lost: {[*lost]}, doubled: {[*doubled]}" if lost or doubled else "messages were reordered"
    if any(one.run_id > other.run_id for one, other in pairwise(entries) if one.run_id and other.run_id):
        yield "a run wrote after its end"


def _label(message: Message) -> str:
    return "".join(LABEL.findall(message.item.text))
