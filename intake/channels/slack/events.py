"""An event or a press as items: who sent it, in which thread, and whether it is meant for the app."""

from dataclasses import dataclass, replace
from typing import Any

from midrun.agent.notices import language_for
from midrun.intake.channel import Incoming
from midrun.intake.channels.slack.contents import MENTION, files_of, plain, shared_in
from midrun.intake.channels.slack.directory import Directory
from midrun.intake.payloads import DELETED, MALFORMED, UNREADABLE, Skipped, checked, command_in, press_in, unreadable
from midrun.intake.session_keys import Origin
from midrun.memory.values import Item, Sender

MOST_NAMES = 10
"""Looked up for one message."""

_WRITTEN = {None, "file_share", "thread_broadcast", "me_message"}
_SLACK_ITSELF = {"USLACK", "USLACKBOT"}


def conversation_of(payload: dict[str, Any]) -> str:
    """The id of the channel or direct chat, or nothing."""
    found = event.get("channel") if isinstance(event := payload.get("event"), dict) else payload.get("channel")
    return str((found.get("id") if isinstance(found, dict) else found) or "")


def address_of(chat: str, thread: str) -> str:
    return f"{chat}:{thread}" if thread else chat


@dataclass(frozen=True)
class EventReader:
    me: str
    """The app's own user id."""
    directory: Directory

    async def read(self, payload: dict[str, Any]) -> list[Incoming] | Skipped:
        try:
            if payload.get("type") == "block_actions":
                return await self._press(payload)
            event = payload.get("event") or {}
            if event.get("type") not in ("message", "app_mention"):
                return Skipped(f"{event.get('type') or payload.get('type')} is no message")
            return await self._event(event)
        except MALFORMED:
            return unreadable("slack")

    async def _event(self, event: dict[str, Any]) -> list[Incoming] | Skipped:
        chat, before = event["channel"], event.get("previous_message") or {}
        if event.get("subtype") not in ("message_changed", "message_deleted"):
            return await self._message(chat, event)
        # The first message of a thread is not removed, but left as a tombstone.
        now = event.get("message") or {"subtype": "tombstone"}
        is_deleted = now.get("subtype") == "tombstone"
        if not is_deleted and now.get("text") == before.get("text"):
            return Skipped("only a link's preview, or the count of replies, has changed")
        message = {"ts": event.get("deleted_ts") or before.get("ts")} | (before if is_deleted else now)
        if isinstance(found := await self._message(chat, message, f"<@{self.me}" in before.get("text", "")), Skipped):
            return found
        changed_at = event.get("event_ts") or event["ts"]
        edits = [
            replace(
                each.item,
                id=f"{each.item.id}@{changed_at}",
                edits=each.item.ref or each.item.id,
                command=None,
                sent_at=float(changed_at),
            )
            for each in (found if is_deleted else found[:1])
        ]
        if is_deleted:
            edits = [replace(edit, text=DELETED, file=None, deleted=True) for edit in edits]
        return [replace(found[0], item=edit, is_follow_up=found[0].is_follow_up or is_deleted) for edit in edits]

    async def _message(self, chat: str, message: dict[str, Any], was_for_us: bool = False) -> list[Incoming] | Skipped:
        user = message.get("user")
        if message.get("bot_id") or not user or user == self.me or user in _SLACK_ITSELF:
            return Skipped("no person wrote it")
        if message.get("subtype") not in _WRITTEN:
            return Skipped(f"{message['subtype']} is no message")
        ts, is_direct = message["ts"], chat.startswith("D")
        thread = _thread_of(message)
        named = MENTION.findall(str(message.get("text") or ""))
        is_for_us = is_direct or was_for_us or self.me in named
        if not (is_for_us or thread):
            return Skipped("it is talk in a channel")
        # In a channel, the answer opens a thread. A direct chat's own messages are one conversation.
        origin = await self._origin(chat, thread or ("" if is_direct else ts), user, named)
        # One mention arrives as two events, which this id makes one.
        item = replace(self._item(origin, f"{chat}:{ts}"), sent_at=float(ts))
        try:
            items = self._filled(
                replace(item, addressed=is_for_us or not any(each[0] in "UW" for each in named)), chat, message
            )
            return [replace(checked(origin, each), is_follow_up=not is_for_us) for each in items]
        except MALFORMED:
            unreadable("slack")
            return [replace(checked(origin, replace(item, text=UNREADABLE)), is_follow_up=not is_for_us)]

    def _filled(self, item: Item, chat: str, message: dict[str, Any]) -> list[Item]:
        """An item for each file."""
        typed = plain(message.get("text") or "", self.me, self.directory)
        sender = replace(item.sender, language=language_for(typed, item.sender.language))
        item, files = replace(item, sender=sender), files_of(message)
        first = replace(item, text=typed, command=command_in(typed))
        if chat.startswith("D") and (thread := _thread_of(message)):  # Its session has not seen what it is about.
            first = replace(first, reply_to=f"{chat}:{thread}")
        for shared in shared_in(message):
            words = plain(shared.get("text") or "", self.me, self.directory)
            if shared.get("author_id") == self.me and shared.get("channel_id") == chat:
                words = words or ", ".join(file.name for file in files_of(shared))
                first = replace(first, reply_to=f"{chat}:{shared['ts']}", quote=words or None)
            else:
                heading = f"[Shared, from {shared.get('author_name') or 'someone else'}]"
                first, files = replace(first, text=f"{first.text}\n{heading} {words}".strip()), files + files_of(shared)
        album = item.id if len(files) > 1 else None
        further = [replace(item, id=f"{item.id}#{at}", file=file, album=album) for at, file in enumerate(files[1:], 2)]
        first = replace(first, text=first.text or ("" if files else UNREADABLE))
        if files:  # Should a mention's other event come without them, this one is then no repeat of it.
            first = replace(first, id=f"{item.id}#1", ref=item.id, file=files[0], album=album)
        return [first, *further]

    async def _press(self, payload: dict[str, Any]) -> list[Incoming] | Skipped:
        action, where = payload["actions"][0], payload["container"]
        if not (press := press_in(action.get("value") or "")):
            return Skipped("it is no button of ours")
        chat, asked = where["channel_id"], (payload.get("message") or {}) | where | {"ts": where["message_ts"]}
        origin = await self._origin(chat, _thread_of(asked), payload["user"]["id"], [])
        item = self._item(origin, f"{chat}:{action['action_ts']}")
        return [
            checked(
                origin, replace(item, press=press, reply_to=f"{chat}:{asked['ts']}", sent_at=float(action["action_ts"]))
            )
        ]

    async def _origin(self, chat: str, thread: str, user: str, named: list[str]) -> Origin:
        is_group = not chat.startswith("D")
        await self.directory.learn({user, *named[:MOST_NAMES], *[chat] * is_group})
        language = self.directory.about(user).get("locale", "").partition("-")[0]
        return Origin(chat, Sender(user, self.directory.name(user), language or None), thread, is_group)

    def _item(self, origin: Origin, item_id: str) -> Item:
        title = f"#{self.directory.name(origin.chat) or origin.chat}" if origin.is_group else None
        return Item(item_id, address_of(origin.chat, origin.topic), sender=origin.sender, title=title)


def _thread_of(message: dict[str, Any]) -> str:
    """Nothing for a thread's first message, which names itself as its thread once it has a reply."""
    thread = str(message.get("thread_ts") or "")
    return "" if thread == message["ts"] else thread
