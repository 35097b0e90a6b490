"""A webhook's body as arrivals: messages, the staff's replies, failed deliveries and changes of id."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from midrun.agent.notices import language_for
from midrun.intake.channel import Arrival, ChatMoved, Incoming, Undelivered
from midrun.intake.channels.whatsapp.contents import choice_of, content_of, occasion_of
from midrun.intake.channels.whatsapp.graph import explained
from midrun.intake.channels.whatsapp.settings import USER_ID
from midrun.intake.payloads import DELETED, MALFORMED, UNREADABLE, Skipped, checked, command_in, press_in, unreadable
from midrun.intake.session_keys import Origin
from midrun.memory.values import Item, Sender

CALLBACK_PREFIX = "midrun:"
"""Before a reply's id, in the data that comes back with its statuses. Another program can send from the number too."""
STAFF = Sender(name="WhatsApp Business app")


@dataclass(frozen=True)
class Settled:
    """A message of ours has been delivered, or never will be."""

    message_id: str


Update = Arrival | Settled | Skipped


def read_updates(body: dict[str, Any], number: str) -> list[Update]:
    """Those about one phone number, with its messages in the order in which they were written."""
    found: list[Update] = []
    for entry in _objects(body, "entry"):
        for change in _objects(entry, "changes"):
            try:
                is_ours = str(change["value"]["metadata"]["phone_number_id"]) == number
            except MALFORMED:
                is_ours = False
            found += _read_change(change) if is_ours else [Skipped("it is not about this number")]
    # The rest goes first, so that a message from a new id finds the conversation there.
    return sorted(found, key=lambda each: (each.item.sent_at or 0) if isinstance(each, Incoming) else 0)


def _objects(parent: dict[str, Any], key: str) -> list[dict[str, Any]]:
    found = parent.get(key)
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []


def _read_change(change: dict[str, Any]) -> list[Update]:
    value, found = change["value"], []
    readers: dict[str, dict[str, Callable[[dict[str, Any], _Contacts], Iterator[Update]]]] = {
        "messages": {"messages": _message, "statuses": _status},
        "smb_message_echoes": {"message_echoes": _echo},
        "user_id_update": {"user_id_update": _new_id},
    }
    contacts = _Contacts(_objects(value, "contacts"))
    for key, read in readers.get(str(change.get("field")), {}).items():
        for each in _objects(value, key):
            try:
                found += [*read(each, contacts)]
            except MALFORMED:
                found.append(unreadable("whatsapp"))
    return found or [Skipped(f"the field {change.get('field')} holds no message")]


class _Contacts:
    def __init__(self, contacts: list[dict[str, Any]]) -> None:
        self._only = contacts[0] if len(contacts) == 1 else {}
        self._by_id = {str(each[key]): each for each in contacts for key in ("wa_id", "user_id") if each.get(key)}

    def origin(self, user_id: str | None, phone: str | None) -> Origin:
        """A chat is known by its business-scoped id, since the phone number can be hidden."""
        contact = self._by_id.get(user_id or "") or self._by_id.get(phone or "") or {}
        if not (user_id or phone):
            contact = self._only
        phone = phone or contact.get("wa_id")
        if not isinstance(chat := user_id or contact.get("user_id") or phone, str):
            raise ValueError("no sender")
        profile = contact.get("profile") or {}
        sender = Sender(chat, profile.get("name") or profile.get("username") or "")
        return Origin(chat, sender, alias=str(phone) if phone and phone != chat else None)


def _message(message: dict[str, Any], contacts: _Contacts) -> Iterator[Update]:
    if message.get("group_id"):
        yield Skipped("groups are not answered")
    elif message.get("type") == "system":
        yield _system(message)
    else:
        origin = contacts.origin(message.get("from_user_id"), message.get("from"))
        item = _item(message, origin)
        phone = origin.alias or origin.chat
        yield checked(
            origin,
            replace(
                item,
                sender=replace(origin.sender, language=language_for(item.text, None)),
                context={"phone": f"+{phone}"} if phone.isdecimal() else {},
            ),
        )


def _echo(message: dict[str, Any], contacts: _Contacts) -> Iterator[Update]:
    origin = contacts.origin(message.get("to_user_id"), message.get("to"))
    item = _item(message, origin)
    if message.get("group_id") or item.aside:
        yield Skipped("it answers no customer")
    else:
        yield checked(origin, replace(item, role="team", sender=STAFF, command=None, title=origin.sender.name or None))


def _item(message: dict[str, Any], origin: Origin) -> Item:
    bare = Item(message["id"], origin.chat, UNREADABLE, sent_at=float(message.get("timestamp", 0)) or None)
    try:
        return checked(origin, _filled(bare, message)).item
    except MALFORMED:
        unreadable("whatsapp")
        return bare


def _filled(item: Item, message: dict[str, Any]) -> Item:
    match message["type"]:
        case "revoke":
            return replace(item, text=DELETED, edits=message["revoke"]["original_message_id"], deleted=True)
        case "edit":
            text, file = content_of(message["edit"]["message"])
            return replace(item, text=text, file=file, edits=message["edit"]["original_message_id"])
        case "reaction":
            return replace(item, text=content_of(message)[0], reply_to=message["reaction"]["message_id"], aside=True)
        case "request_welcome":
            return replace(item, text="/start", command="start")
    (text, file), about = content_of(message), message.get("context") or {}
    is_forwarded = about.get("forwarded") or about.get("frequently_forwarded")
    return replace(
        item,
        text="\n".join(filter(None, [occasion_of(message), text])),
        file=file,
        command=command_in(text) if message["type"] == "text" and not is_forwarded else None,
        reply_to=None if "referred_product" in about else about.get("id"),
        forwarded_from="someone else" if is_forwarded else None,
        press=press_in(choice_of(message).get("id", "")),
    )


def _system(message: dict[str, Any]) -> Update:
    system = message["system"]
    named = re.search(rf"from ({USER_ID}) to {USER_ID}$", system.get("body", ""))  # Some name the old id only in words.
    old = named[1] if named else message.get("from_user_id") or message.get("from")
    new = system.get("user_id") or system.get("wa_id") or system.get("new_wa_id")
    return ChatMoved(str(old), str(new)) if old and new and old != new else Skipped("no id has changed")


def _new_id(update: dict[str, Any], _: _Contacts) -> Iterator[Update]:
    yield ChatMoved(str(update["user_id"]["previous"]), str(update["user_id"]["current"]))


def _status(status: dict[str, Any], _: _Contacts) -> Iterator[Update]:
    if status["status"] == "sent" or status.get("recipient_type") == "group":
        yield Skipped("the status changes nothing")
        return
    yield Settled(str(status["id"]))
    ours = re.fullmatch(rf"{CALLBACK_PREFIX}([0-9]{{1,18}})", status.get("biz_opaque_callback_data") or "")
    if status["status"] == "failed":
        cause = "; ".join(map(explained, status.get("errors", []))) or "WhatsApp gave no cause"
        # Our own id is better: it also finds a reply whose response was lost, or has not come yet.
        yield Undelivered(int(ours[1]) if ours else str(status["id"]), cause)
