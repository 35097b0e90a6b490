"""A conversation as the console shows it: all that happened in it, in order."""

import math
from dataclasses import dataclass, replace
from typing import Any

from midrun.common.redaction import without_secret_keys
from midrun.memory.approvals import Approval
from midrun.memory.values import ToolCall
from midrun.memory.views import Conversation
from midrun.pages import bubbles
from midrun.pages.bubbles import Bubble, Links, RunCard, Status
from midrun.pages.lanes import picture

_VERDICTS = {
    "waiting": Status("Waiting for approval", "warn"),
    "approved": Status("Approved, and not yet run", "good"),
    "used": Status("Approved", "good"),
    "rejected": Status("Rejected", "bad"),
    "expired": Status("Expired", "bad"),
    "withdrawn": Status("Withdrawn"),
}


@dataclass(frozen=True)
class ApprovalCard:
    approval: Approval
    has_written_since: bool = False

    @property
    def status(self) -> Status:
        return _VERDICTS[self.approval.state]

    @property
    def arguments(self) -> dict[str, Any]:
        return ToolCall("", self.approval.tool, self.approval.arguments).parsed_arguments or {}


Entry = Bubble | RunCard | ApprovalCard


def thread(conversation: Conversation, links: Links) -> list[Entry]:
    """What is still going on comes last: a run in progress, and the calls that wait for approval."""
    runs = {view.run.id: view for view in conversation.runs}
    read = bubbles.messages_by_run(conversation.messages)
    timed: list[tuple[float, Entry]] = [*_messages(conversation, links)]
    for reply in conversation.replies:
        if not reply.body.item_id:
            timed.append((reply.created_at, bubbles.of_reply(reply, runs.get(reply.run_id or 0), links)))
    for note in conversation.notes:
        bubble = Bubble(f"note-{note.id}", "note", note.author, note.text, note.created_at, remark="Private note")
        timed.append((note.created_at, bubble))
    for run_id, view in runs.items():
        coming = [] if view.run.ended_at else [each for each in read[None] if each.state != "read"]
        card = replace(bubbles.run_card(view, read[run_id], links), picture=picture(read[run_id] + coming, [view]))
        timed.append((view.run.ended_at or math.inf, card))
    for approval in conversation.approvals:
        is_waiting = approval.state == "waiting"
        newer = any(each.id > approval.asked_by and each.item.role == "customer" for each in conversation.messages)
        timed.append((math.inf if is_waiting else approval.created_at, ApprovalCard(approval, is_waiting and newer)))
    return [each for _, each in sorted(timed, key=lambda pair: pair[0])]


def _messages(conversation: Conversation, links: Links) -> list[tuple[float, Bubble]]:
    by_item = {reply.body.item_id: reply for reply in conversation.replies}
    known: dict[str, dict[str, Any]] = {}
    found = []
    for message in conversation.messages:
        item = message.item
        bubble = bubbles.of_message(message, bool(conversation.session.held_by), links)
        if item.context:  # Each message carries all that is known of its sender.
            before, known[item.sender.id] = known.get(item.sender.id, {}), without_secret_keys(item.context)
            bubble = replace(
                bubble, facts={name: fact for name, fact in known[item.sender.id].items() if before.get(name) != fact}
            )
        reply = by_item.get(item.id)
        found.append((message.accepted_at, bubbles.with_delivery(bubble, reply) if reply else bubble))
    return found
