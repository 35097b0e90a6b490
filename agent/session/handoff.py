"""Passing a conversation between the agent and a person. Each function that takes a `tx` is one transaction."""

import uuid
from dataclasses import replace
from itertools import chain, repeat

from midrun.agent.session import router
from midrun.memory import history, inbox, outbox, runs, sessions
from midrun.memory.database import Tx
from midrun.memory.sessions import Session
from midrun.memory.values import Answer, Item, Sender, SessionKey


def take_over(tx: Tx, session_id: int, operator: str) -> None:
    with sessions.locked(tx, session_id) as session:
        _hold(tx, session, operator)
        router.route(tx, session)


def reply(tx: Tx, session_id: int, body: outbox.Body, once: str | None = None) -> None:
    """Send a reply by `body.author`. Replying takes the conversation over, and answers all that came before.

    Of replies with the same `once`, only the first is sent.
    """
    item_id = f"team:{once or uuid.uuid4().hex}"
    with sessions.locked(tx, session_id) as session:
        if inbox.by_item_id(tx, session.id, item_id):
            return
        _hold(tx, session, body.author)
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
    with sessions.locked(tx, sessions.ensure(tx, key)) as session:
        if inbox.by_item_id(tx, session.id, item.id):
            return
        sessions.record_arrival(session, item.title, session.max_messages)
        if not item.edits:
            _hold(tx, session, session.held_by or item.sender.name or "The team")
            sessions.unflag(session)
            inbox.make_unread_passive(tx, session.id)
        router.place(tx, session, item)
        router.route(tx, session)


def hand_back(tx: Tx, session_id: int) -> None:
    with sessions.locked(tx, session_id) as session:
        was_held = session.held_by
        sessions.set_holder(session, None)
        sessions.unflag(session)
        router.route(tx, session)
        if was_held:
            router.resume_unanswered(tx, session)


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
