"""An agent of the OpenAI Agents SDK under midrun. It needs midrun[openai-agents] and OPENAI_API_KEY."""

import asyncio

from agents import Agent, function_tool
from shop import cancel_order, lookup_order, refund_order

import midrun
from midrun.frameworks.openai_agents import from_openai_agents

agent = Agent(
    "Support",
    model="gpt-5.4-mini",
    instructions="You answer for a tea shop.",
    tools=[function_tool(lookup_order), function_tool(cancel_order), function_tool(refund_order)],
)
support = from_openai_agents(agent, read_only=["lookup_order"], approve=["refund_order"])


async def main() -> None:
    async with midrun.App(agent=support) as app:
        await app.send("chat-7", "Please cancel order 1042")
        await app.send("chat-7", "Sorry, I meant 1057")
        async for reply in app.replies("chat-7"):
            print(reply.text)
            break


if __name__ == "__main__":
    asyncio.run(main())
