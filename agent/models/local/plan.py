"""Leads the model to a response.

Asked outright, it makes up what a tool would say; urged to use tools, it does what was just taken back. Free reasoning
would take minutes. So it finishes two given sentences, on what the sender wants and what to do, and then responds.
"""

from midrun.agent.loop import wording
from midrun.agent.models.base import AssistantTurn, Prompt, UserTurn
from midrun.agent.models.local.template import CALL, THOUGHT_OVER, parse
from midrun.agent.models.local.writer import Writer

BRACKETS = "[{"
"""An agent that began with one would copy the notes in square brackets, or write a call as text."""


async def respond(prompt: Prompt, writer: Writer) -> tuple[str, str]:
    """Its thought, and what it wrote after that. Raises GarbledCall."""
    if not prompt.tools:
        is_chat = wording.CHAT_RULES in prompt.system  # Others may be asked for JSON.
        return "", await writer.response(THOUGHT_OVER, BRACKETS * is_chat)
    if not isinstance(prompt.turns[-1], UserTurn):  # It has results, and its plan is still before it.
        written = await writer.response(THOUGHT_OVER, BRACKETS)
        return "", await _in_words("", writer) if _makes_up_a_tool(written, prompt) else written

    wish = f"{wording.PLAN_WISH}{await writer.sentence(wording.PLAN_WISH)}.\n"
    plan = wish + ("" if _has_acted(prompt) else f"{wording.PLAN_NOTHING_DONE} ") + wording.PLAN_STEP
    plan += f"{await writer.sentence(plan)}."
    if await writer.first_token(plan + THOUGHT_OVER, BRACKETS) == CALL:
        written = CALL + await writer.response(plan + THOUGHT_OVER + CALL)
        if not _makes_up_a_tool(written, prompt):
            return plan, written
    return "", await _in_words(wish, writer)


async def _in_words(wish: str, writer: Writer) -> str:
    """The step is left out, since the model would announce it to the sender."""
    return await writer.response(wish + wording.PLAN_REPLY + THOUGHT_OVER, BRACKETS + "<")


def _has_acted(prompt: Prompt) -> bool:
    calls = (call for turn in prompt.turns if isinstance(turn, AssistantTurn) for call in turn.calls)
    return any(call.side_effects and call.status != "skipped" for call in calls)


def _makes_up_a_tool(written: str, prompt: Prompt) -> bool:
    """Such as `inform` or `confirm`, where it has only something to say."""
    return not {call.name for call in parse(written)[1]} <= {tool.name for tool in prompt.tools}
