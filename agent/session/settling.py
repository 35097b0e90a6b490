"""How long a finished answer is held for a sender who seems to have more to say."""

import re
from collections.abc import Sequence

from midrun.memory.values import Message

HOLD = 4.0
"""Seconds after the last message, or after the last sign of typing."""
LONGEST_TYPING = 30

_GREETING = """
    hi|hello|hey|hiya|there|good|morning|afternoon|evening|привет|здравствуйте|здравствуй|добрый|доброе|день|вечер|утро
    |hola|buenas|buenos|días|dias|tardes|noches|olá|ola|oi|bom|boa|dia|tarde|noite|hallo|guten|tag|morgen|abend|moin
    |bonjour|bonsoir|salut"""
_ANNOUNCEMENT = r"""
    (i|we)\s(have|got)\s(a|an|another)\s(\w+\s)?(problem|question|issue) | (one|quick)\s(more\s)?(thing|question)
    | wait | hold\son | (у\sменя|у\sнас|есть|ещё|еще)\s(вопрос|проблема) | подскажите | подождите
    | tengo\suna?\s(pregunta|problema|duda) | tenho\suma?\s(pergunta|problema|dúvida)
    | ich\shabe\seine?\s(frage|problem) | j\sai\sune?\s(question|problème)"""
_OPENER = re.compile(rf"(({_GREETING})\s)*({_GREETING}|{_ANNOUNCEMENT})", re.VERBOSE)
_HANGING = re.compile(
    r"""(\b(and|but|or|because|with|about|the|my|an|if|и|но|или|а|про|с|по|если|y|pero|porque|con|sobre|mi|mas|ou|meu
    |und|aber|oder|weil|wegen|mein|meine|et|mais|avec|mon) | [,:…—] | \.\.\. | \s-)$""",
    re.VERBOSE,
)


def held_until(messages: Sequence[Message], every_message: float | None) -> float:
    """`every_message` is `settle_seconds`: how long to wait even without a sign of more."""
    until = 0.0
    captioned = {each.item.album for each in messages if each.item.album and each.item.text}
    for message in messages:
        # What arrives during a hold shows that the sender writes in pieces.
        is_unfinished = message.accepted_at < until or _promises_more(message, message.item.album in captioned)
        until = message.accepted_at + max(HOLD * is_unfinished, every_message or 0)
    return until


def typing_until(typing_at: float | None, last_message_at: float | None) -> float:
    if typing_at is None or last_message_at is None or typing_at <= last_message_at:
        return 0
    return min(typing_at + HOLD, last_message_at + LONGEST_TYPING)


def _promises_more(message: Message, has_caption_elsewhere: bool) -> bool:
    item, content = message.item, message.content
    if item.forwarded_from:
        return True
    text = (item.text or (content.text if content.kind == "voice" else "")).strip()
    if not text:
        return not has_caption_elsewhere
    if item.press or text.endswith("?"):
        return False
    end = text[-200:].lower()
    return bool(_HANGING.search(end) or _OPENER.fullmatch(" ".join(re.findall(r"\w+", end))))
