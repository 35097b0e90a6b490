"""The responder for when no model is named. It quotes the knowledge folder, or leaves the chat for a person."""

from midrun.agent.knowledge.clear_answer import clear_answer
from midrun.agent.knowledge.query import key_words
from midrun.agent.knowledge.search import Knowledge
from midrun.agent.models.base import Context, Response
from midrun.agent.notices import Notices, language_of
from midrun.memory.passages import Passage
from midrun.memory.values import Message

NAME = "built-in responder"


class BuiltinResponder:
    name = NAME

    def __init__(self, knowledge: Knowledge | None, notices: Notices) -> None:
        self._knowledge = knowledge
        self._notices = notices

    async def respond(self, context: Context) -> Response:
        messages = _to_answer(context)
        language = next(filter(None, map(language_of, reversed(messages))), None)
        matches = [await self._clear_match(message) for message in messages]
        parts = [
            f"{self._notices.get('found', language, title=passage.heading)}\n{passage.text}"
            for passage in dict.fromkeys(filter(None, matches))
        ]
        # A greeting beside an answered question needs no person.
        unmatched = [
            message
            for message, match in zip(messages, matches, strict=True)
            if not match and (not parts or message.item.file or key_words(message.words))
        ]
        if unmatched:
            lines = [f"- {self._confirm(message, language)}" for message in unmatched]
            parts.append("\n".join([self._notices.get("received", language), *lines]))
        if needs_person := bool(unmatched or not parts):
            parts.append(self._notices.get("left_for_person", language))
        parts.append(self._notices.get("automatic", language))
        flag = "No language model is named, and the knowledge folder had no clear answer." if needs_person else None
        return Response("\n\n".join(parts), flag=flag)

    async def _clear_match(self, message: Message) -> Passage | None:
        return await clear_answer(self._knowledge, message.typed_and_spoken) if self._knowledge else None

    def _confirm(self, message: Message, language: str | None) -> str:
        content = message.content
        parts = [_quoted(message.item.text)] if message.item.text else []
        if message.item.file:
            if content.error:
                detail = self._notices.get("unreadable", language)
            elif content.kind == "voice" and (content.text or not content.is_video):
                detail = _quoted(content.text) if content.text else self._notices.get("nothing_heard", language)
            else:
                detail = ""
            kind = "video" if content.is_video else "file" if content.kind == "text" else content.kind
            noun = self._notices.get(kind, language)
            parts.append(f"{noun}: {detail}" if detail else noun)
        return ", ".join(parts)


def _to_answer(context: Context) -> list[Message]:
    """The run's messages, without versions that an edit has replaced."""
    latest = {}
    for entry in context.history:
        if entry.id > context.run_after and isinstance(entry.value, Message) and not entry.value.passive:
            latest[entry.value.ref] = entry.value
    return list(latest.values())


def _quoted(text: str) -> str:
    return f"“{text if len(text) <= 300 else text[:300] + '…'}”"
