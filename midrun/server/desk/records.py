"""Conversations as the HTTP API gives them. Times are in seconds since 1970."""

from typing import Any

from midrun.intake.web import reply_record
from midrun.memory.outbox import Reply
from midrun.memory.sessions import Session
from midrun.memory.values import Message
from midrun.memory.views import Conversation, Listed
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


def listed_record(listed: Listed) -> dict[str, Any]:
    message = listed.message and _message_record(listed.message)
    return session_record(listed.session) | {"message": message, "undelivered": listed.undelivered}


def conversation_record(conversation: Conversation) -> dict[str, Any]:
    return session_record(conversation.session) | {
        "messages": [_message_record(message) for message in conversation.messages],
        "replies": [_reply_record(reply) for reply in conversation.replies],
        "runs": [view.record(conversation.session.key) | {"id": view.run.id} for view in conversation.runs],
        "earlier": conversation.messages[0].id if conversation.has_earlier else None,
    }


def _message_record(message: Message) -> dict[str, Any]:
    item, content = message.item, message.content
    file = None
    if item.file:
        url = content.file and ServedFiles().original(content.file, "")
        file = {"name": item.file.name, "url": url, "text": content.words, "error": content.error}
    return {
        "id": item.id,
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
