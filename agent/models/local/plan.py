"""Leads the model to a response.

Asked outright, it makes up what a tool would say; urged to use tools, it does what was just taken back. Free reasoning
would take minutes. So it finishes given sentences, on the language, what the sender wants and what to do.
"""

import re
from itertools import takewhile

from midrun.agent.loop import wording
from midrun.agent.models.base import AssistantTurn, Prompt, UserTurn
from midrun.agent.models.local.template import CALL, PLAN, THOUGHT_OVER, as_text, parse
from midrun.agent.models.local.writer import Writer

MOST_QUOTES = 4
QUOTE_CHARS = 200
BRACKETS = "[{"
"""An agent that began with one would copy the notes in square brackets, or write a call as text."""
_LANGUAGE = re.compile(rf"\n{wording.PLAN_LANGUAGE}( \w+)")
_BEFORE_WORDS = re.compile(r"(?:\[.*\]\n)*(?:[^][:\n]{1,80}: )?(?:\[[^]\n]*\] ?)*")


async def respond(prompt: Prompt, writer: Writer) -> tuple[str, str]:
    """Its thought, and what it wrote after that. Raises GarbledCall."""
    if not prompt.tools:
        is_chat = wording.CHAT_RULES in prompt.system  # Others may be asked for JSON.
        return "", await writer.response(THOUGHT_OVER, BRACKETS * is_chat)
    quotes = ", then ".join(f'"{words}"' for words in _unanswered_words(prompt))
    heard = f"{wording.PLAN_QUOTES.format(quotes=quotes or 'nothing')}\n{wording.PLAN_LANGUAGE}"
    language = _known_language(prompt) or await _language(heard, writer)
    if not isinstance(prompt.turns[-1], UserTurn):  # It has results, and its plan is still before it.
        thought = wording.PLAN_AFTER_RESULTS.format(language=language)
        written = await writer.response(thought + THOUGHT_OVER, BRACKETS)
        return ("", await _in_words("", language, writer)) if _makes_up_a_tool(written, prompt) else (thought, written)

    wish = await _finished(f"{heard}{language}.\n{wording.PLAN_WISH}", writer) + "\n"
    step = wording.PLAN_STEP if _has_acted(prompt) else f"{wording.PLAN_NOTHING_DONE} {wording.PLAN_STEP}"
    plan = await _finished(wish + step, writer)
    if await writer.first_token(plan + THOUGHT_OVER, BRACKETS) == CALL:
        written = CALL + await writer.response(plan + THOUGHT_OVER + CALL)
        if not _makes_up_a_tool(written, prompt):
            return plan, written
    return "", await _in_words(wish, language, writer)  # Shown its step, it would announce that to the sender.


async def _finished(beginning: str, writer: Writer) -> str:
    return f"{beginning}{await writer.sentence(beginning)}."


async def _in_words(wish: str, language: str, writer: Writer) -> str:
    thought = f"{await _finished(wish + wording.PLAN_REPLY, writer)} {wording.PLAN_IN_LANGUAGE.format(language=language)}"
    return await writer.response(thought + THOUGHT_OVER, BRACKETS + "<")


def _unanswered_words(prompt: Prompt) -> list[str]:
    """How each of the last messages begins, without the name and the notes around it."""
    parts: list[str] = []
    for turn in prompt.turns:
        if isinstance(turn, UserTurn):
            parts += [part for part in turn.parts if isinstance(part, str) and part[:1] + part[-1:] != "[]"]
        elif not (turn.calls or turn.text == wording.AFTER_TOOLS):
            parts = []
    lines = (_BEFORE_WORDS.sub("", part, count=1).partition("\n")[0].strip()[:QUOTE_CHARS] for part in parts)
    return [as_text(line) for line in lines if line][-MOST_QUOTES:]


async def _language(cue: str, writer: Writer) -> str:
    """With a space before it. A thought in English would otherwise bring an answer in English."""
    return " " + "".join(re.findall(r"\w+", await writer.sentence(cue, most=3))[:1])


def _known_language(prompt: Prompt) -> str | None:
    """From the plan of an earlier step, unless a message has come since."""
    steps = takewhile(lambda turn: isinstance(turn, AssistantTurn), reversed(prompt.turns))
    plans = " ".join(step.vendor.get(PLAN, "") for step in steps if isinstance(step, AssistantTurn))
    return next(iter(_LANGUAGE.findall(plans)), None)


def _has_acted(prompt: Prompt) -> bool:
    calls = (call for turn in prompt.turns if isinstance(turn, AssistantTurn) for call in turn.calls)
    return any(call.side_effects and call.status != "skipped" for call in calls)


def _makes_up_a_tool(written: str, prompt: Prompt) -> bool:
    """Such as `inform` or `confirm`, where it has only something to say."""
    return not {call.name for call in parse(written)[1]} <= {tool.name for tool in prompt.tools}
