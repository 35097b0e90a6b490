"""Passing a conversation between the agent and people. Each function that takes a `tx` is one transaction.

One that is given a `basis` raises `seen.Moved`, and changes nothing, if the operator has to be asked first.
"""

import uuid
from dataclasses import replace
from itertools import chain, repeat

from midrun.agent.session import router, seen
from midrun.agent.session.seen import Basis
from midrun.memory import history, inbox, outbox, reasons, runs, sessions
from midrun.memory.database import Tx
from midrun.memory.sessions import Session
from midrun.memory.values import Answer, Item, Message, Sender, SessionKey

UNANSWERED = "The customer has had no answer."

_LOOK_BACK = 200


def take_over(tx: Tx, session_id: int, operator: str, basis: Basis | None = None, to: str | None = None) -> None:
    """For the operator, or for the colleague that they assign it `to`."""
    with sessions.locked(tx, session_id) as session:
        holder = to or operator
        if session.held_by != holder:
            seen.check(tx, session, basis, holder_only=True)
        _hold(tx, session, holder)
        if holder != operator:
            sessions.flag(tx, session, reasons.waits_for(f"Assigned by {operator}", holder))
        elif not session.flag and is_owed_answer(tx, session):
            sessions.flag(tx, session, reasons.waits_for("Has had no answer", holder))
        router.route(tx, session)


def reply(
    tx: Tx, session_id: int, body: outbox.Body, once: str | None = None, basis: Basis | None = None, warning: str = ""
) -> None:
    """Send a reply by `body.author`. Replying takes the conversation over, and answers all that its author had seen.

    Of replies with the same `once`, only the first is sent.
    """
    item_id = f"team:{once or uuid.uuid4().hex}"
    with sessions.locked(tx, session_id) as session:
        if inbox.by_item_id(tx, session.id, item_id):
            return
        seen.check(tx, session, basis, warning=warning)
        _hold(tx, session, body.author)
        if basis and seen.written_since(tx, session, basis.seen):
            sessions.flag_only(tx, session, reasons.waits_for(reasons.CROSSED, body.author))
        else:
            sessions.unflag(session)
        inbox.make_unread_passive(tx, session.id)
        newest = inbox.newest(tx, session.id)
        address = newest[0].item.address if newest else session.address
        author = Sender(name=body.author)
        texts = chain([body.with_buttons_as_list().text], repeat(""))
        for at, (text, file) in enumerate(zip(texts, body.files or [None], strict=False)):  # A message has one file.
            router.place(tx, session, Item(f"{item_id}:{at}" if at else item_id, address, text, file, author, "team"))
        outbox.add(tx, session, address, replace(body, kind="operator", item_id=item_id))
        router.route(tx, session)


def replied_elsewhere(tx: Tx, key: SessionKey, item: Item) -> None:
    """A person has answered in the messenger's own app. Like any reply, that takes the conversation over."""
    with sessions.locked(tx, key) as session:
        if inbox.by_item_id(tx, session.id, item.id):
            return
        sessions.record_arrival(session, item.title, session.max_messages)
        if not item.edits:
            _hold(tx, session, session.held_by or item.sender.name or "The team")
            sessions.unflag(session)
            sessions.record_answer(tx, session)
            inbox.make_unread_passive(tx, session.id)
        router.place(tx, session, item)
        router.route(tx, session)


def hand_back(tx: Tx, session_id: int, basis: Basis | None = None) -> None:
    """The agent answers what is owed. What it cannot take up goes on waiting for a person."""
    with sessions.locked(tx, session_id) as session:
        seen.check(tx, session, basis)
        is_crossed = _is_crossed(session)
        sessions.set_holder(session, None)
        router.route(tx, session)
        if _has_open_question(tx, session):
            router.resume_unanswered(tx, session)
        is_taken_up = session.run_id is not None or inbox.first_unread(tx, session.id)
        if is_crossed or (_has_open_question(tx, session) and not is_taken_up):
            sessions.flag_only(tx, session, reasons.waits_for(reasons.CROSSED, "a person"))
        else:
            sessions.unflag(session)


def dismiss(tx: Tx, session_id: int, basis: Basis | None = None) -> None:
    """End the wait for a person without a reply. Whoever has the conversation keeps it."""
    with sessions.locked(tx, session_id) as session:
        is_left_to_person = session.held_by or not sessions.is_busy(tx, session.id)
        is_owed = is_left_to_person and is_owed_answer(tx, session)
        seen.check(tx, session, basis, warning=UNANSWERED if is_owed else "")
        sessions.dismiss(session, through=seen.state(tx, session).message if is_owed else None)
        if is_owed:
            inbox.make_unread_passive(tx, session.id)
            router.route(tx, session)


def is_owed_answer(tx: Tx, session: Session) -> bool:
    is_unread = inbox.waiting(tx, session.id, 1, session.parked_through)
    return bool(is_unread) or _is_crossed(session) or _has_open_question(tx, session)


def _is_crossed(session: Session) -> bool:
    """A reply was written without sight of a message, which stands before it in history as if it were answered."""
    return any(reason.startswith(reasons.CROSSED) and reasons.only_waits(reason) for reason in session.reasons)


def _has_open_question(tx: Tx, session: Session) -> bool:
    """Whether a message was read, and then answered by nobody, stopped or dismissed."""
    if any(each.item.command for each in inbox.newest(tx, session.id)):
        return False
    for entry in reversed(history.entries(tx, session.id, session.context_after, limit=_LOOK_BACK)):
        value = entry.value
        if isinstance(value, Answer):
            return False
        if isinstance(value, Message) and not value.passive:
            return value.id > session.dismissed_through
        if isinstance(value, Message) and value.item.addressed and not value.item.notifies:
            return False
    return False


def _hold(tx: Tx, session: Session, operator: str) -> None:
    sessions.set_holder(session, operator)
    runs.request_stop(tx, session, "taken_over")
    for unsent in outbox.not_begun(tx, session.id):
        run = runs.table.get(tx, unsent.run_id)
        is_retried = unsent.queued_at > unsent.created_at  # A person has asked for that one to go out.
        if run and not is_retried and outbox.cancel(tx, unsent):
            for entry in runs.entries(tx, run):
                if isinstance(entry.value, Answer):
                    history.hide(tx, entry.id)
