"""Tools as a developer would have them already, and a model that uses them sensibly."""

import json
import re

import midrun
from tests.rig import Rig

INSTRUCTIONS = "You answer for a tea shop."


async def lookup(order: str) -> str:
    """Look an order up."""
    return await Rig.current.use_tool("lookup", order, None)


async def cancel(order: str) -> str:
    """Cancel an order."""
    return await Rig.current.use_tool("cancel", order, None)


async def refund(order: str) -> str:
    """Refund an order."""
    return await Rig.current.use_tool("refund", order, None)


def invoice(order: str):
    """Get an order's invoice."""
    return midrun.File(f"Invoice {order}".encode(), "invoice.txt")


def clerk(call):
    """Does what was last asked for, such as "cancel 1042", unless it has the result, and then reports that."""
    wanted, result, asked = None, None, {}
    for message in call.messages[1:]:
        content = message["content"]
        text = "\n".join(part.get("text", "") for part in content) if isinstance(content, list) else content or ""
        asked |= {each["id"]: each["function"] for each in message.get("tool_calls") or ()}
        if message["role"] == "tool":
            function = asked[message["tool_call_id"]]
            if (function["name"], json.loads(function["arguments"]).get("order")) == wanted:
                result = None if text.startswith("Not run: newer") else text
        elif message["role"] == "user":
            for said in re.finditer(r"(?m)^Customer: (?:(\w+) (\d+)$|(no, do not))|has (approved|rejected)", text):
                if said[4]:
                    result = None if said[4] == "approved" else "It was not approved."
                else:
                    wanted, result = (None if said[3] else said.group(1, 2)), None
    if wanted and result is None:
        call.call_tools((wanted[0], {"order": wanted[1]}))
    else:
        call.answer(result or "Nothing is done.")
