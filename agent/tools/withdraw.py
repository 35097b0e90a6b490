"""The tool by which an agent takes back a call that waits for approval."""

from typing import Any

from midrun.agent.tools.base import Scope, Tool, one_text_argument, text_argument


async def _withdraw(arguments: dict[str, Any], scope: Scope) -> str:
    count = await scope.withdraw(text_argument(arguments, "tool"))
    return f"Withdrawn: {count}. They will not run." if count else "No call of that tool is waiting."


TOOL = Tool(
    one_text_argument(
        "withdraw_request",
        "Take back the calls of a tool that wait for approval, when the sender no longer wants them or changes them.",
        "tool",
        "The tool's name.",
    ),
    _withdraw,
    read_only=True,  # It only prevents a side effect.
)
