"""The agents of a fault run. Each cancels what it is asked to, and says in its answer how far it had read."""

import asyncio
import itertools
import json
import random
import re
from typing import Any

from midrun.agent.loop.wording import SKIPPED
from midrun.agent.session.run_transactions import AWAITS_APPROVAL, NOT_STARTED

LABEL = re.compile(r"\b[a-z]\d+#\d+\b")
"""A message's label: its chat (the channel's letter and the customer's number), and its number there."""
RECORD = "cancelled.txt"

_CODE = """
import asyncio, contextlib, random, re, time, uuid, midrun

@midrun.tool(approve={approvals})
def cancel_order(order: str):
    with open({record!r}, "a") as record:
        record.write(order + "\\n")
    time.sleep(0.05)

async def answer(run):
    for order in re.findall(r"Please cancel ({label})", " ".join(each.text for each in run.messages)):
        with contextlib.suppress(midrun.ToolError, midrun.AwaitingApproval, midrun.Declined):
            await run.call(cancel_order, order=order)
    await asyncio.sleep(random.expovariate(1 / 0.15))
    read = " ".join(each.text for each in [*run.history, *run.messages] if each.role == "customer")
    last = max(re.findall(r"{label}", read), key=lambda label: int(label.partition("#")[2]))
    return f"Answer {{uuid.uuid4().hex}}, up to {{last}}"
"""


def shop_code(approvals: bool) -> str:
    """A tool with a side effect, and a user's function as the agent."""
    return _CODE.format(approvals=approvals, record=RECORD, label=LABEL.pattern)


class ScriptedModel:
    """For the built-in loop."""

    def __init__(self, model: Any, draw: random.Random) -> None:
        self._model = model
        self._draw = draw
        self._answers = itertools.count(1)

    async def respond(self, call: Any) -> None:
        self._model.calls.clear()
        if not call.tool_names or call.is_neutral:
            call.answer("A summary.")
            return
        await asyncio.sleep(self._draw.expovariate(1 / 0.15))
        labels = re.findall(rf"(Please cancel|This is) ({LABEL.pattern})", call.text)
        asked, made = _orders_in(call.messages)
        approved = re.findall(rf"has approved cancel_order\(\S+ ?\"({LABEL.pattern})", call.text)
        owed = [order for order in approved if order not in made]
        owed += [label for verb, label in labels[-3:] if verb == "Please cancel" and label not in asked]
        if owed and call.last not in (SKIPPED, NOT_STARTED):
            call.call_tools(("cancel_order", {"order": owed[0]}))
        else:
            call.answer(f"Answer {next(self._answers)}, up to {labels[-1][1]}")


def _orders_in(messages: list[dict[str, Any]]) -> tuple[set[str], set[str]]:
    """Those whose call history shows as taken, and those of them that no longer wait for a person."""
    results = {each["tool_call_id"]: each["content"] for each in messages if each["role"] == "tool"}
    taken = [
        (json.loads(asked["function"]["arguments"])["order"], results[asked["id"]])
        for message in messages
        for asked in message.get("tool_calls", [])
        if results[asked["id"]] not in (SKIPPED, NOT_STARTED)
    ]
    return {order for order, _ in taken}, {order for order, result in taken if result != AWAITS_APPROVAL}
