"""A LangGraph agent under midrun. It needs midrun[langgraph], langchain-openai and OPENAI_API_KEY."""

import asyncio

from langchain.agents import create_agent
from shop import cancel_order, lookup_order, refund_order

import midrun
from midrun.frameworks.langgraph import from_langgraph

agent = create_agent(
    "openai:gpt-5.4-mini", [lookup_order, cancel_order, refund_order], system_prompt="You answer for a tea shop."
)
support = from_langgraph(agent, read_only=["lookup_order"], approve=["refund_order"])


async def main() -> None:
    async with midrun.App(agent=support) as app:
        await app.send("chat-7", "Please cancel order 1042")
        await app.send("chat-7", "Sorry, I meant 1057")
        async for reply in app.replies("chat-7"):
            print(reply.text)
            break


if __name__ == "__main__":
    asyncio.run(main())
