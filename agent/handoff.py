"""Passing a conversation between the agent and a person. Each function that takes a `tx` is one transaction."""

import uuid
from typing import Any

from agent import router
from agent.tools import Scope, Tool, one_text_argument, text_argument
from memory import history, inbox, outbox, runs, sessions
from memory.database import Tx
from memory.sessions import Session
from memory.values import Answer, Attachment, Item, Sender


async def _ask_for_person(arguments: dict[str, Any], scope: Scope) -> str:
    await scope.flag(text_argument(arguments, "summary"))
    return "The team has been asked to take over. Tell the sender that a person will follow up."


TOOL = Tool(
    one_text_argument(
        "hand_to_person",
        "Ask a person of the support team to take over, when the sender asks for one or you cannot help.",
        "summary",
        "What the sender needs and what has been done so far, for the person who takes over.",
    ),
    _ask_for_person,
    read_only=True,  # A flag changes nothing outside midrun, and silences nobody.
)


def take_over(tx: Tx, session_id: int, operator: str) -> None:
    with sessions.locked(tx, session_id) as session:
        _hold(tx, session, operator)
        router.route(tx, session)


def reply(
    tx: Tx, session_id: int, operator: str, text: str, file: Attachment | None = None, once: str | None = None
) -> None:
    """Send a person's reply. Replying takes the conversation over, and answers all that came before.

    Of replies with the same `once`, only the first is sent.
    """
    item_id = f"team:{once or uuid.uuid4().hex}"
    with sessions.locked(tx, session_id) as session:
        if inbox.by_item_id(tx, session.id, item_id):
            return
        _hold(tx, session, operator)
        sessions.unflag(session)
        inbox.make_unread_passive(tx, session.id)
        newest = inbox.newest(tx, session.id)
        address = newest[0].item.address if newest else session.address
        item = Item(item_id, address, text, file, Sender(name=operator), role="team")
        router.place(tx, session, item)
        outbox.add(tx, session, address, outbox.Body(text, "operator", operator, file, item_id=item.id))
        router.route(tx, session)


def hand_back(tx: Tx, session_id: int) -> None:
    with sessions.locked(tx, session_id) as session:
        was_held, session.held_by = session.held_by, None
        sessions.unflag(session)
        router.route(tx, session)
        if was_held:
            router.resume_unanswered(tx, session)


def _hold(tx: Tx, session: Session, operator: str) -> None:
    session.held_by = operator
    router.stop_run(tx, session, "taken_over")
    for unsent in outbox.not_begun(tx, session.id):
        run = runs.table.get(tx, unsent.run_id)
        is_retried = unsent.queued_at > unsent.created_at  # A person has asked for that one to go out.
        if run and not is_retried and outbox.move(tx, unsent, "queued", state="cancelled"):
            for entry in runs.entries(tx, run):
                if isinstance(entry.value, Answer):
                    history.hide(tx, entry.id)
