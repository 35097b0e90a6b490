"""One shop's agent in each framework, and as a plain function with a loop of its own."""

import base64
import json
import ssl
from functools import cache

import openai

import midrun
from tests.frameworks import shop, shop_tools

TOOLS = [shop.lookup, shop.cancel, shop.refund, shop.invoice]
OPTIONS = {
    "read_only": ["lookup", "invoice"],
    "approve": {"refund": lambda order: order != "1"},
    "test_results": {"cancel": "Cancelled, in a test."},
}


@cache
def tls():
    """Loading the certificates would take most of a test's time."""
    return ssl.create_default_context()


def client(model):
    http = openai.DefaultAsyncHttpxClient(verify=tls(), trust_env=False)
    return openai.AsyncOpenAI(base_url=model.base_url, api_key="key", max_retries=0, http_client=http)


class PydanticAi:
    @staticmethod
    def agent(model, tools=TOOLS, **options):
        from pydantic_ai import Agent
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        chat = OpenAIChatModel("fake", provider=OpenAIProvider(openai_client=client(model)))
        return Agent(chat, tools=tools, **{"instructions": shop.INSTRUCTIONS} | options)

    @staticmethod
    def adapt(agent, **options):
        from midrun.frameworks.pydantic_ai import from_pydantic_ai

        return from_pydantic_ai(agent, **options)

    @staticmethod
    async def ask(agent, text):
        return (await agent.run(text)).output


class OpenAiAgents:
    @staticmethod
    def agent(model, tools=TOOLS, name="shop", **options):
        from agents import Agent, OpenAIChatCompletionsModel, function_tool

        tools = [function_tool(each, strict_mode=False) if callable(each) else each for each in tools]
        chat = OpenAIChatCompletionsModel("fake", client(model))
        return Agent(name, tools=tools, **{"instructions": shop.INSTRUCTIONS, "model": chat} | options)

    @staticmethod
    def adapt(agent, **options):
        from midrun.frameworks.openai_agents import from_openai_agents

        return from_openai_agents(agent, **options)

    @staticmethod
    async def ask(agent, text):
        from agents import Runner

        return (await Runner.run(agent, text)).final_output


class LangGraph:
    @staticmethod
    def chat(model):
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(model="fake", base_url=model.base_url, api_key="key", max_retries=0)

    @classmethod
    def agent(cls, model, tools=TOOLS, **options):
        from langchain.agents import create_agent
        from langchain_core.tools import tool

        @tool(response_format="content_and_artifact")
        def invoice(order: str):
            """Get an order's invoice."""
            return "Done.", shop.invoice(order)

        tools = [invoice if each is shop.invoice else each for each in tools]
        return create_agent(cls.chat(model), tools, system_prompt=shop.INSTRUCTIONS, **options)

    @staticmethod
    def adapt(agent, **options):
        from midrun.frameworks.langgraph import from_langgraph

        return from_langgraph(agent, **options)

    @staticmethod
    async def ask(agent, text):
        return (await agent.ainvoke({"messages": [text]}))["messages"][-1].text


FRAMEWORKS = {"pydantic_ai": PydanticAi, "openai_agents": OpenAiAgents, "langgraph": LangGraph}


def plain_function(model):
    chat = client(model).chat.completions
    schema = {"type": "object", "properties": {"order": {"type": "string"}}}
    tools = [{"type": "function", "function": {"name": each.__name__, "parameters": schema}} for each in TOOLS]

    async def answer(run):
        messages, files = [{"role": "system", "content": shop.INSTRUCTIONS}], []
        draft = [midrun.Message(f"NOT sent: {run.draft.text}")] if run.draft else []
        for message in [*run.history, *draft, *run.messages]:
            if message.role == "agent":
                messages += [{"role": "assistant", "content": message.text}] * (messages[-1]["role"] == "user")
                continue
            if messages[-1]["role"] != "user":
                messages.append({"role": "user", "content": []})
            messages[-1]["content"] += [{"type": "text", "text": f"Customer: {message.text}"}] + [
                {
                    "type": "image_url",
                    "image_url": {"url": f"data:image/png;base64,{base64.b64encode(each.read()).decode()}"},
                }
                for each in message.images
            ]
        while (said := (await chat.create(model="fake", messages=messages, tools=tools)).choices[0].message).tool_calls:
            messages.append(said.to_dict())
            for call in said.tool_calls:
                try:
                    result = await run.call(
                        getattr(shop_tools, call.function.name), **json.loads(call.function.arguments)
                    )
                except (midrun.ToolError, midrun.AwaitingApproval, midrun.Declined) as error:
                    result = str(error)
                if isinstance(result, midrun.File):
                    files, result = [result], "Done."
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        return midrun.Reply(said.content, files)

    return answer


def handler_of(kind, model, **options):
    if kind in FRAMEWORKS:
        return FRAMEWORKS[kind].adapt(FRAMEWORKS[kind].agent(model), **OPTIONS | options)
    return plain_function(model) if kind == "function" else None
