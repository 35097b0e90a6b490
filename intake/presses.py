"""A press of a button. What a channel says about it is checked against the reply that we sent."""

from dataclasses import replace

from midrun.agent.session import approvals
from midrun.intake.alerts import tell_team
from midrun.intake.channel import Channel, Incoming, Refusal
from midrun.memory import outbox, sessions
from midrun.memory.approvals import still_open
from midrun.memory.database import Tx
from midrun.memory.history import QUOTE_CHARS
from midrun.memory.outbox import Reply
from midrun.memory.values import Item, Press

APPROVE = 0
"""Its place among the buttons of an approval's alert."""


def pressed_reply(tx: Tx, channel: Channel, incoming: Incoming, press: Press) -> Reply | None:
    """None unless we sent that button to that address."""
    reply = outbox.table.get(tx, press.reply) if 0 < press.reply < 2**62 else None
    is_ours = reply and outbox.route_of(reply.mailbox) == outbox.route(
        channel.agent, incoming.origin.mode, channel.name
    )
    is_here = reply and reply.address == incoming.item.address and 0 <= press.choice < len(reply.body.buttons)
    return reply if is_ours and is_here else None


def as_message(tx: Tx, item: Item, press: Press, reply: Reply) -> Item:
    checked = replace(press, outdated=outbox.is_answered_since(tx, reply))
    return replace(item, text=reply.body.buttons[press.choice], quote=reply.body.words[:QUOTE_CHARS], press=checked)


def decide(tx: Tx, channel: Channel, item: Item, press: Press, alert: Reply) -> Refusal | None:
    """Whoever is in the team's chat may. The chat is told what came of it."""
    assert alert.body.approval
    if not channel.team_chat or channel.team_chat.address != alert.address:
        return Refusal("no_right")
    by = item.sender.name or item.sender.id
    try:
        approvals.decide(tx, alert.body.approval, press.choice == APPROVE, by)
        outcome = f"{alert.body.buttons[press.choice]}: {by}"
    except approvals.CannotDecide as error:
        outcome = str(error)
        if any(each.id == alert.body.approval and each.state == "waiting" for each in still_open(tx, alert.session_id)):
            return Refusal("not_accepted", outcome)  # Its buttons have to stay.
    with sessions.locked(tx, alert.session_id) as session:
        tell_team(tx, channel, session, outbox.Body(f"#{alert.body.approval} {outcome}", "alert"))
    return None
