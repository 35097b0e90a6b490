"""A message as the model reads it, whether it started the run or joined it."""

from midrun.agent.text import cut
from midrun.memory.values import Content, Message, Step, ToolCall

REPLACED_CHARS = 300

STOPPED = "[The work was stopped here. Do nothing that was asked above and is not yet done, unless it is asked again.]"
_NOUNS = {"text": "Message", "voice": "Voice note", "image": "Image", "document": "Document", "file": "File"}


def describe(message: Message, *, images_shown: bool = False) -> str:
    item = message.item
    if item.command == "stop":
        return STOPPED
    lines = []
    if item.edits:
        before = f' that said "{cut(item.replaced_text, REPLACED_CHARS)}"' if item.replaced_text else ""
        lines.append(f"[Edit: this replaces the earlier message{before}]")
    if item.forwarded_from:
        lines.append(f"[Forwarded from {item.forwarded_from}]")
    if item.reply_to or item.quote:
        lines.append(f'[In reply to: "{item.quote}"]' if item.quote else "[In reply to an earlier message]")
    if not item.addressed and message.passive:
        lines.append("[Said to others in the group]")
    attachment = _attachment(message.content, item.file.name, images_shown) if item.file else ""
    body = "\n".join(filter(None, [item.text, attachment]))
    author = " ".join((item.sender.name or item.sender.id).split()) if item.role == "customer" else ""
    return "\n".join([*lines, f"{author}: {body}" if author else body])


def _attachment(content: Content, name: str, images_shown: bool) -> str:
    noun = _NOUNS[content.kind]
    label = f'{noun} "{name}"' if name and (content.kind in ("document", "file") or content.error) else noun
    if content.error:
        return f"[{label} could not be read: {content.error}]"
    if content.kind == "voice":
        if not content.text:
            return f"[{label}: nothing heard]"
        doubt = "; the transcript is doubtful, so confirm any detail that matters" if content.doubtful else ""
        return f"[{label}, transcribed{doubt}] {content.text}"
    parts = [f"[{label}]\n{content.text}\n[End of the document]" if content.text else f"[{label}]"]
    if content.images:
        parts.append(_images(content, images_shown))
    return " ".join(filter(None, parts))


def _images(content: Content, shown: bool) -> str:
    if shown:
        return f"[Shown in {len(content.images)} parts, in order]" if len(content.images) > 1 else ""
    if content.image_text:
        return f"[You cannot see it. Its text reads:]\n{content.image_text}"
    if content.image_text is None:
        return "[It is no longer shown]"
    if content.doubtful:
        return "[You cannot see it, and most of its text could not be read]"
    return "[You cannot see it, and it holds no text]"


def result_of(call: ToolCall, step: Step) -> str:
    """A consulted agent's side effects are listed too: it may have ended without mentioning them."""
    effects = [each for each in step.calls if each.parent == call.id and each.side_effects]
    return "\n".join([call.result, *(f"[It called {each.name}({each.arguments}): {each.result}]" for each in effects)])
