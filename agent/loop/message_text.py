"""A message as the model reads it, whether it started the run or joined it."""

from midrun.agent.loop.answers import HOW_TO_SEND, link_to
from midrun.agent.loop.wording import STOPPED
from midrun.agent.text import cut
from midrun.agent.tools.files import reference
from midrun.memory.values import Content, Message, Step, ToolCall

REPLACED_CHARS = 300

PRESS = '[Pressed a button under your question: "{question}"]'
OUTDATED_PRESS = (
    '[Pressed a button under an EARLIER question: "{question}". The conversation has moved on since, so it may be a '
    "slip. Ask before you change anything because of it.]"
)
_DECISIONS = {
    "approved": (
        "[The team has approved {call}. Unless its result follows, it has NOT run yet: if the sender still wants it "
        "after all that they have written, call it again now with the same arguments. Then tell them where it stands.]"
    ),
    "rejected": "[The team has rejected {call}, so it was not run. Tell the sender.]",
    "expired": "[Nobody approved {call} in time, so it was not run. Tell the sender that a person will follow up.]",
}
_NOUNS = {"text": "Message", "voice": "Voice note", "image": "Image", "document": "Document", "file": "File"}


def describe(message: Message, *, images_shown: bool = False, names_sound: bool = False) -> str:
    """A recording is rarely wanted as a file, so its reference is given only with `names_sound`."""
    item = message.item
    if item.command == "stop":
        return STOPPED
    if item.decision:
        return _DECISIONS[item.decision.verdict].format(call=f"{item.decision.tool}({item.decision.arguments})")
    lines = []
    if item.edits:
        before = f' that said "{cut(item.replaced_text, REPLACED_CHARS)}"' if item.replaced_text else ""
        lines.append(f"[Edit: this replaces the earlier message{before}]")
    if item.late:
        lines.append("[Delivered late: this was written before the message above]")
    if item.forwarded_from:
        lines.append(f"[Forwarded from {item.forwarded_from}]")
    if item.press:
        lines.append((OUTDATED_PRESS if item.press.outdated else PRESS).format(question=item.quote))
    elif item.reply_to or item.quote:
        lines.append(f'[In reply to: "{item.quote}"]' if item.quote else "[In reply to an earlier message]")
    if not item.addressed and message.passive:
        lines.append("[Said to others in the group]")
    attachment = _attachment(message.content, item.file.name, images_shown) if item.file else ""
    is_for_tools = item.role == "customer" and message.content.file and (message.content.kind != "voice" or names_sound)
    known_as = f"[It is {reference(message.content.file or '')}]" if is_for_tools else ""
    body = "\n".join(filter(None, [item.text, attachment, known_as]))
    author = " ".join((item.sender.name or item.sender.id).split()) if item.role == "customer" else ""
    return "\n".join([*lines, f"{author}: {body}" if author else body])


def _attachment(content: Content, name: str, images_shown: bool) -> str:
    noun = "Video" if content.is_video else _NOUNS[content.kind]
    label = f'{noun} "{name}"' if name and (content.kind in ("document", "file") or content.error) else noun
    if content.error:
        return f"[{label} could not be read: {content.error}]"
    if content.is_video:
        about = "; ".join([f"{label} of {content.seconds or 0:.0f} s", *content.notes])
        text = f"[{about}]\n{_transcript(content, 'Its sound')}\n" if content.text else f"[{about}; no transcript]"
    elif content.kind == "voice":
        return _transcript(content, label) if content.text else f"[{label}: nothing heard]"
    else:
        text = f"[{label}]\n{content.text}\n[End of the document]" if content.text else f"[{label}]"
    pictures = _images(content, images_shown) if content.images else ""
    return "\n".join([f"{text} {pictures}".strip(), *(f"[Scanned from it] {code}" for code in content.codes)])


def _transcript(content: Content, label: str) -> str:
    doubt = "; the transcript is doubtful, so confirm any detail that matters" if content.doubtful else ""
    return f"[{label}, transcribed{doubt}] {content.text}"


def _images(content: Content, shown: bool) -> str:
    count = len(content.images)
    if content.kind == "image":
        if shown:
            return f"[Shown in {count} parts, in order]" if count > 1 else ""
        return _unseen(content, "it", "its")
    noun = "frames" if content.is_video else "pictures"
    return f"[Its {noun} follow, in order]" if shown else _unseen(content, f"its {noun}", "their")


def _unseen(content: Content, it: str, its: str) -> str:
    if content.image_text:
        gaps = ", of which part could not be read," if content.partly_unread else ""
        return f"[You cannot see {it}. {its.capitalize()} text{gaps} reads:]\n{content.image_text}"
    verb, holds = ("is", "it holds") if it == "it" else ("are", "they hold")
    if content.image_text is None:
        return f"[{it.capitalize()} {verb} no longer shown]"
    if content.partly_unread or (content.doubtful and not content.is_video):
        return f"[You cannot see {it}, and most of {its} text could not be read]"
    return f"[You cannot see {it}, and {holds} no text]"


def result_of(call: ToolCall, step: Step) -> str:
    """A consulted agent's side effects are listed too: it may have ended without mentioning them."""
    inner = [each for each in step.calls if each.parent == call.id]
    lines = [f"[It called {each.name}({each.arguments}): {each.result}]" for each in inner if each.side_effects]
    if files := [file for each in (call, *inner) for file in each.files]:
        lines.append(HOW_TO_SEND.format(links=" ".join(map(link_to, files))))
    return "\n".join([call.result, *lines])
