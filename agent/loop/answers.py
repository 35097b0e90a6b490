"""How a model's text carries files, buttons and silence: as Markdown links, which every model can write."""

import re

from midrun.agent.tools.files import by_reference, reference
from midrun.memory.values import Answer, Attachment, Entry, Message, Step
from midrun.values import MAX_BUTTONS

SILENCE = "[no reply]"
RULES = (
    f'If the messages only close the conversation, as "ok, thanks" does, you may write just {SILENCE}. '
    "Where you ask the sender to choose, you may end with buttons, each written as [Label](button)."
)
HOW_TO_SEND = "[To send a file to the sender, put its link in your reply: {links}]"
NO_SUCH_FILE = "Your last response was NOT sent: this conversation has no {reference}. Link only to files named above."
NEEDS_REPLY = "Your last response was NOT sent: these messages need a reply. Write one."

_LINK = re.compile(r"!?\[([^\[\]\n]*)\]\(\s*(?:(?:sandbox:)?(file:[0-9a-f]{6,64})|button(?::[^()\n]*)?)\s*\)")
_MORE_THAN_THANKS = re.compile(r"[?？؟\d]|(?s:.{80})")


class Unusable(Exception):
    """The message tells the model what to do instead."""


def parse(text: str, entries: list[Entry], began_after: int) -> Answer:
    """Raises Unusable."""
    files: list[Attachment] = []
    buttons: list[str] = []
    for label, named in _LINK.findall(text):
        if not named:
            buttons.append(label.strip())
        elif file := by_reference(entry.value for entry in entries).get(named):
            files.append(file)
        else:
            raise Unusable(NO_SUCH_FILE.format(reference=named))
    if files or buttons:
        text = "\n".join(line for each in text.split("\n") if (line := _without_links(each)) or not each.strip())
    text = re.sub(re.escape(SILENCE) + r"\.?", "", text, flags=re.IGNORECASE).strip()
    labels = tuple(dict.fromkeys(filter(None, buttons)))[:MAX_BUTTONS]
    answer = Answer(text, files=tuple(dict.fromkeys(files)), buttons=labels)
    if answer.is_silence and any(_needs_reply(entry) for entry in entries if entry.id > began_after):
        raise Unusable(NEEDS_REPLY)
    return answer


def as_written(answer: Answer) -> str:
    """An answer as the model is shown it again."""
    links = [*map(link_to, answer.files), *(f"[{label}](button)" for label in answer.buttons)]
    return "\n".join(filter(None, [answer.text, " ".join(links)])) or SILENCE


def link_to(file: Attachment) -> str:
    return f"[{re.sub(r'[][]', '', file.name)}]({reference(file.identity)})"


def _without_links(line: str) -> str:
    """Within a sentence a file's link leaves its words. A line of nothing but links goes."""
    if _LINK.search(line) and not re.search(r"[^\W\d]", _LINK.sub("", line)):
        return ""
    return _LINK.sub(lambda link: link[1] if link[2] else "", line).rstrip()


def _needs_reply(entry: Entry) -> bool:
    """Only a few plain words may be passed over in silence, since a small model chooses it for requests too."""
    value = entry.value
    if isinstance(value, Message):
        item = value.item
        is_more = item.decision or item.edits or item.press or (item.file and value.content.kind != "voice")
        return not value.passive and bool(is_more or _MORE_THAN_THANKS.search(value.words))
    return isinstance(value, Step) and any(call.side_effects for call in value.calls)
