"""Conversations as the HTTP API gives them. Times are in seconds since 1970."""

import json
from typing import Any

from midrun.intake.web import reply_record
from midrun.memory.approvals import Approval
from midrun.memory.finding import Match
from midrun.memory.listing import Listed
from midrun.memory.notes import PrivateNote
from midrun.memory.outbox import Reply
from midrun.memory.sessions import Session
from midrun.memory.values import Message
from midrun.memory.views import Conversation
from midrun.server.desk.file_routes import ServedFiles


def session_record(session: Session) -> dict[str, Any]:
    return {
        "session": session.key,
        "agent": session.agent,
        "mode": session.mode,
        "channel": session.channel,
        "title": session.title,
        "running": session.run_id is not None,
        "held_by": session.held_by,
        "waiting": {"since": session.flagged_at, "reason": session.flag} if session.flagged_at else None,
        "active_at": session.active_at,
    }


def listed_record(listed: Listed, match: Match | None = None) -> dict[str, Any]:
    message = match if isinstance(match, Message) else listed.message
    reply = match if isinstance(match, Reply) else listed.reply
    return session_record(listed.session) | {
        "message": message and _message_record(message),
        "reply": reply and _reply_record(reply),
        "undelivered": listed.undelivered,
    }


def approval_record(approval: Approval, session: Session) -> dict[str, Any]:
    return {
        "id": approval.id,
        "session": session.key,
        "agent": session.agent,
        "mode": session.mode,
        "channel": session.channel,
        "tool": approval.tool,
        "arguments": json.loads(approval.arguments),
        "state": approval.state,
        "decided_by": approval.decided_by,
        "at": approval.created_at,
        "expires_at": approval.expires_at,
    }


def conversation_record(conversation: Conversation) -> dict[str, Any]:
    return session_record(conversation.session) | {
        "messages": [_message_record(message) for message in conversation.messages],
        "replies": [_reply_record(reply) for reply in conversation.replies],
        "notes": [_note_record(note) for note in conversation.notes],
        "approvals": [approval_record(each, conversation.session) for each in conversation.approvals],
        "runs": [view.record(conversation.session.key) | {"id": view.run.id} for view in conversation.runs],
        "earlier": conversation.messages[0].id if conversation.has_earlier else None,
    }


def _note_record(note: PrivateNote) -> dict[str, Any]:
    return {"at": note.created_at, "from": note.author, "text": note.text}


def _message_record(message: Message) -> dict[str, Any]:
    item, content = message.item, message.content
    file = None
    if item.file:
        url = content.file and ServedFiles().original(content.file, "")
        file = {"name": item.file.name, "url": url, "text": content.words, "error": content.error}
    return {
        "id": item.id,
        "number": message.id,
        "at": message.accepted_at,
        "from": item.sender.name or item.sender.id or None,
        "role": item.role,
        "kind": content.kind,
        "text": item.text,
        "file": file,
        "state": message.state,
        "run": message.run_id,
        "delivered": message.joined,
    }


def _reply_record(reply: Reply) -> dict[str, Any]:
    return reply_record(reply) | {
        "at": reply.created_at,
        "address": reply.address,
        "state": reply.state,
        "error": reply.error,
        "run": reply.run_id,
    }
