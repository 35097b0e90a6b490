"""The tool by which an agent asks for a person."""

from typing import Any

from midrun.agent.tools.base import Scope, Tool, one_text_argument, text_argument


async def _ask_for_person(arguments: dict[str, Any], scope: Scope) -> str:
    await scope.flag(text_argument(arguments, "summary"))
    return "The team has been asked to take over. Tell the sender that a person will follow up."


TOOL = Tool(
    one_text_argument(
        "hand_to_person",
        "Ask a person of the support team to take over, when the sender asks for one or you cannot help.",
        "summary",
        "What the sender needs and what has been done so far, for the person who takes over.",
    ),
    _ask_for_person,
    read_only=True,  # A flag changes nothing outside midrun, and silences nobody.
)
