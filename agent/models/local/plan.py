"""Leads the model to a response.

Asked outright, it makes up what a tool would say; urged to use tools, it does what was just taken back. Free reasoning
would take minutes. So it finishes given sentences, on what the sender wants and what to do, and then responds.
"""

import re
from dataclasses import replace

from midrun.agent.loop import wording
from midrun.agent.models.base import AssistantTurn, Prompt, UserTurn
from midrun.agent.models.local.template import CALL, THOUGHT_OVER, as_text, parse, render
from midrun.agent.models.local.writer import Writer
from midrun.memory.values import Usage

MOST_QUOTES = 4
QUOTE_CHARS = 200
BRACKETS = "[{"
"""An agent that began with one would copy the notes in square brackets, or write a call as text."""
_BEFORE_WORDS = re.compile(r"(?:\[.*\]\n)*(?:[^][:\n]{1,80}: )?(?:\[[^]\n]*\] ?)*")


async def respond(prompt: Prompt, writer: Writer) -> tuple[str, str]:
    """Its thought, and what it wrote after that. Raises GarbledCall."""
    if not prompt.tools:
        is_chat = wording.CHAT_RULES in prompt.system  # Others may be asked for JSON.
        return "", await writer.response(THOUGHT_OVER, BRACKETS * is_chat)
    said = _unanswered_words(prompt)
    if not isinstance(prompt.turns[-1], UserTurn):  # It has results, and its plan is still before it.
        thought = wording.PLAN_AFTER_RESULTS.format(language=await _language(said, writer))
        written = await writer.response(thought + THOUGHT_OVER, BRACKETS)
        return ("", await _in_words("", said, writer)) if _makes_up_a_tool(written, prompt) else (thought, written)

    quotes = [wording.PLAN_FIRST_WORDS.format(words=words) for words in said[:1]]
    quotes += [wording.PLAN_LATER_WORDS.format(words=words) for words in said[1:]]
    wish = await _finished(f"{' '.join(quotes)}\n{wording.PLAN_WISH}", writer) + "\n"
    step = wording.PLAN_STEP if _has_acted(prompt) else f"{wording.PLAN_NOTHING_DONE} {wording.PLAN_STEP}"
    plan = await _finished(wish + step, writer)
    if await writer.first_token(plan + THOUGHT_OVER, BRACKETS) == CALL:
        written = CALL + await writer.response(plan + THOUGHT_OVER + CALL)
        if not _makes_up_a_tool(written, prompt):
            return plan, written
    return "", await _in_words(wish, said, writer)  # Shown its step, it would announce that to the sender.


async def _finished(beginning: str, writer: Writer) -> str:
    return f"{beginning}{await writer.sentence(beginning)}."


async def _in_words(wish: str, said: list[str], writer: Writer) -> str:
    language = await _language(said, writer)
    # The gist keeps it from parroting the sender, but would draw an answer in any other language into English.
    gist = await _finished(wish + wording.PLAN_REPLY, writer) + " " if language == "English" else wish
    thought = gist + wording.PLAN_IN_LANGUAGE.format(language=language)
    return await writer.response(thought + THOUGHT_OVER, BRACKETS + "<")


async def _language(said: list[str], writer: Writer) -> str:
    """A thought in English would bring an answer in English. It is asked apart, where no passage can mislead it."""
    question = render(Prompt(wording.NAME_THE_LANGUAGE, [UserTurn([f"Text: {' '.join(said)}"])]))
    asking = replace(writer, prompt=question + THOUGHT_OVER, usage=Usage())
    named = re.match(r" ([A-Z][a-z]+)", await asking.sentence("The language is", most=3))
    return named[1] if named else "the sender's language"


def _unanswered_words(prompt: Prompt) -> list[str]:
    """How each of the last messages begins, without the name and the notes around it."""
    parts: list[str] = []
    for turn in prompt.turns:
        if isinstance(turn, UserTurn):
            parts += [part for part in turn.parts if isinstance(part, str) and not _is_note(part)]
        elif not (turn.calls or turn.text == wording.AFTER_TOOLS):
            parts = []
    lines = (_BEFORE_WORDS.sub("", part, count=1).partition("\n")[0].strip()[:QUOTE_CHARS] for part in parts)
    return [as_text(line) for line in lines if line][-MOST_QUOTES:]


def _is_note(part: str) -> bool:
    return part[:1] + part[-1:] in ("[]", "()") and part.startswith(("[", wording.TIME_NOTE))


def _has_acted(prompt: Prompt) -> bool:
    calls = (call for turn in prompt.turns if isinstance(turn, AssistantTurn) for call in turn.calls)
    return any(call.side_effects and call.status != "skipped" for call in calls)


def _makes_up_a_tool(written: str, prompt: Prompt) -> bool:
    """Such as `inform` or `confirm`, where it has only something to say."""
    return not {call.name for call in parse(written)[1]} <= {tool.name for tool in prompt.tools}
