"""An agent that is one function, and needs no model. Try it with `handler = "plain_function.py:answer"`."""

import re

import shop

import midrun

cancel_order = midrun.tool(test_result="The order would be cancelled.")(shop.cancel_order)


async def answer(run: midrun.Run) -> str:
    numbers = re.findall(r"\d+", " ".join(message.text for message in run.messages))
    if not numbers:
        return "Which order shall I cancel?"
    return await run.call(cancel_order, order_id=numbers[-1])
