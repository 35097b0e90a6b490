"""A pydantic-ai agent under midrun. It needs midrun[pydantic-ai] and OPENAI_API_KEY."""

import asyncio

from pydantic_ai import Agent
from shop import cancel_order, lookup_order, refund_order

import midrun
from midrun.frameworks.pydantic_ai import from_pydantic_ai

agent = Agent(
    "openai-chat:gpt-5.4-mini",
    instructions="You answer for a tea shop.",
    tools=[lookup_order, cancel_order, refund_order],
)
support = from_pydantic_ai(agent, read_only=["lookup_order"], approve=["refund_order"])


async def main() -> None:
    async with midrun.App(agent=support) as app:
        await app.send("chat-7", "Please cancel order 1042")
        await app.send("chat-7", "Sorry, I meant 1057")
        async for reply in app.replies("chat-7"):
            print(reply.text)
            break


if __name__ == "__main__":
    asyncio.run(main())
