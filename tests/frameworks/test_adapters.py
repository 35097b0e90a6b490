"""What an adapter adds to the rules that every agent keeps."""

from dataclasses import replace

import pytest

import midrun
from midrun.memory.values import Sender
from tests.frameworks import shop
from tests.frameworks.kinds import FRAMEWORKS, OPTIONS, LangGraph, OpenAiAgents, PydanticAi
from tests.frameworks.shop import clerk
from tests.processes import MEDIA
from tests.rig import KEY


@pytest.fixture(params=FRAMEWORKS)
def kind(request):
    return FRAMEWORKS[request.param]


@pytest.fixture
def start(rig, model, kind):
    async def start(tools=None, settings=None, **options):
        agent = kind.agent(model, *[tools] * bool(tools))
        await rig.start_with(kind.adapt(agent, **({} if tools else OPTIONS) | options), **settings or {})
        return agent

    return start


async def test_a_message_cancels_the_model_call_and_none_starts_while_one_is_pending(rig, model, start):
    await start(settings={"model": {"price": {"input": 1e6, "output": 0}}})
    await rig.send("lookup 1042")
    first = await model.next_call()
    await rig.send("lookup 1057")
    await first.cancelled.wait()
    clerk(await model.next_call())
    tool = await rig.tools.get()
    say = await rig.send_voice()
    tool.finish("It has shipped.")
    await rig.wait(lambda tx, session_id: tx.execute("SELECT 1 FROM history WHERE kind = 'step'"))
    say("and is it paid?")
    call = await model.next_call()
    assert (call.results, "is it paid" in call.last) == (["It has shipped."], True)
    call.answer("Shall I cancel it? [Yes](button) [No](button)")
    [run] = await rig.runs()
    assert run["usage"] == {"input_tokens": 20, "output_tokens": 10, "total_tokens": 30, "cost": 20}
    assert (run["model"], (await rig.idle()).replies[0].body.buttons) == ("fake", ("Yes", "No"))

    call = await rig.turn("ok, thanks", "[no reply]")
    assert ("[no reply]" in call.text, call.system, len(await rig.replies())) == (True, shop.INSTRUCTIONS, 1)


async def test_calls_made_together_are_one_step_with_effects_in_order(rig, model, start):
    await start()
    await rig.send("Do it all")
    asked = [("lookup", "1"), ("lookup", "2"), ("cancel", "3"), ("cancel", "4")]
    (await model.next_call()).call_tools(*[(name, {"order": order}) for name, order in asked], ("cancel", {}))
    for tool in [await rig.tools.get(), await rig.tools.get()]:
        tool.finish("found")
    third = await rig.tools.get()
    await rig.send("Not the last one!")
    third.finish("cancelled")
    (await model.next_call()).answer("Only 3 is cancelled.")
    assert await rig.statuses() == [["done", "done", "done", "skipped"]]
    assert (rig.used[2:], await rig.flag()) == (["cancel 3"], None)


async def test_an_approved_call_is_made_without_the_model_and_a_repeat_is_questioned_once(rig, model, start):
    await start()
    rig.finish_tools_at_once()
    model.script = clerk
    await rig.send("refund 1042")
    await rig.idle()
    asked = len(model.calls)
    await rig.decide(True)
    assert ((await rig.replies())[-1], len(model.calls)) == ("refund 1042 went well", asked + 1)

    model.script, model._taken = None, len(model.calls)
    await rig.send("cancel 7")
    clerk(await model.next_call())
    await model.next_call()
    await rig.send("thanks")
    (await model.next_call()).call_tools(("cancel", {"order": "7"}))
    call = await model.next_call()
    assert ("Not run again" in call.results[-1], rig.used[1:]) == (True, ["cancel 7"])
    call.call_tools(("cancel", {"order": "7"}))
    (await model.next_call()).answer("Done twice.")
    assert rig.used[1:] == ["cancel 7", "cancel 7"]


async def test_without_vision_a_picture_is_its_text(rig, model):
    await rig.start_with(PydanticAi.adapt(PydanticAi.agent(model), vision=False))
    await rig.send_file(MEDIA / "order-1042.png")
    call = await model.next_call()
    assert (call.images, "1042" in call.last) == ([], True)


async def test_an_outage_of_the_model_is_waited_out(rig, model, start):
    await start()
    await rig.send("Hello")
    (await model.next_call()).fail(503)
    (await model.next_call()).answer("Good day.")
    assert await rig.replies() == ["Good day."]


async def test_a_mark_counts_and_the_agent_still_works_by_itself(rig, model, start, kind):
    @midrun.tool(approve=lambda amount: amount > 50)
    def pay(amount: float = 99) -> str:
        """Pay."""
        return f"Paid {amount}."

    agent = await start([pay])
    model.script = lambda call: (
        call.answer(" ".join(call.results)) if call.results else call.call_tools(("pay", {"amount": "5"}), ("pay", {}))
    )
    await rig.send("Pay")
    assert await rig.statuses() == [["done", "waiting"]]
    assert (await kind.ask(agent, "Pay")).startswith("Paid 5.0. Paid 99")


@pytest.mark.parametrize("read_only", [["ask_billing"], []], ids=["read_only", "effect"])
async def test_a_nested_agents_tools_are_held_too(rig, model, start, kind, read_only):
    billing = kind.agent(model, [shop.cancel])

    async def ask_billing(task: str) -> str:
        """Ask the billing agent."""
        return await kind.ask(billing, task)

    await start([ask_billing], read_only=read_only)
    await rig.send("Ask billing")
    for order in ("1042", "1057"):
        (await model.next_call()).call_tools(("ask_billing", {"task": f"Customer: cancel {order}"}))
        inner = await model.next_call()
        if order == "1042":
            await rig.send("I meant 1057")
        clerk(inner)
        if order == "1042" and not read_only:
            (await model.next_call()).answer("I was held back.")
    (await rig.tools.get()).finish("1057 is cancelled")
    clerk(await model.next_call())
    (call := await model.next_call()).answer("Done.")
    assert "1057 is cancelled" in call.results[-1]
    assert await rig.statuses() == [["failed" if read_only else "done", "skipped", "done", "done"]]
    assert (await rig.runs())[0]["usage"]["input_tokens"] == 10 * len(model.calls)


async def test_bad_options_are_refused_before_any_message(rig, start, kind):
    with pytest.raises(midrun.UserError, match="no tool named 'refnud'"):
        await start(approve=["refnud"])
    await rig.stop()
    with pytest.raises(midrun.UserError, match="read_only must be a list"):
        await start(read_only="lookup")
    with pytest.raises(midrun.UserError, match="no option aprove"):
        await start(aprove=["refund"])
    with pytest.raises(midrun.UserError, match="takes a"):
        kind.adapt("an agent")

    @midrun.tool
    def whoami(caller: midrun.Caller) -> str:
        """Say who is asking."""
        return caller.sender_id

    with pytest.raises(midrun.UserError, match=r"whoami takes a midrun\.Caller"):
        await start([whoami])


async def test_pydantic_ai_deps_system_prompt_retries_own_approvals_and_typed_output(rig, model):
    from pydantic_ai import ModelRetry, RunContext, Tool

    async def escalate(context: RunContext[midrun.Run], order: str) -> str:
        if order == "0":
            raise ModelRetry("No such order.")
        await context.deps.hand_to_person(f"{context.deps.messages[-1].sender.id} asks about {order}")
        return "Asked."

    tools = [escalate, Tool(shop.refund, requires_approval=True)]
    agent = PydanticAi.agent(model, tools, instructions=None, system_prompt="Be brief.", output_type=int)
    await rig.start_with(PydanticAi.adapt(agent, deps=lambda run: run, reply=lambda number: f"Ticket {number}."))
    await rig.send("Help", sender=Sender("u-7", "Ada"))
    first = await model.next_call()
    first.call_tools(("escalate", {"order": "0"}), ("escalate", {"order": "7"}), ("refund", {"order": "7"}))
    (await model.next_call()).call_tools(("final_result", {"response": 12}))
    assert (await rig.replies(), await rig.statuses()) == (["Ticket 12."], [["failed", "done", "waiting"]])
    assert (first.system, "u-7 asks about 7" in await rig.flag()) == ("Be brief.", True)
    await rig.decide(True)
    assert (await rig.tools.get()).name == "refund"


async def test_pydantic_ai_a_mark_holds_under_another_name(rig, model):
    from pydantic_ai import FunctionToolset

    toolset = FunctionToolset([midrun.tool(approve=True)(lambda order: "Refunded.")]).renamed({"refund": "<lambda>"})
    await rig.start_with(PydanticAi.adapt(PydanticAi.agent(model, [], toolsets=[toolset])))
    model.script = clerk
    await rig.send("refund 7")
    assert await rig.statuses() == [["waiting"]]


async def test_openai_agents_an_answer_from_a_tool_is_never_midruns_word_to_the_model(rig, model):
    agent = OpenAiAgents.agent(model, tool_use_behavior="stop_on_first_tool")
    await rig.start_with(OpenAiAgents.adapt(agent, **OPTIONS))
    rig.finish_tools_at_once()
    await rig.send("refund 7")
    clerk(await model.next_call())
    (await model.next_call()).answer("I have asked the team.")
    await rig.idle()
    await rig.send("cancel 7")
    clerk(await model.next_call())
    assert await rig.replies() == ["I have asked the team.", "cancel 7 went well"]


async def test_openai_agents_handoffs_agents_as_tools_and_guardrails(rig, model):
    import agents

    @agents.tool_output_guardrail
    def no_cards(data):
        return agents.ToolGuardrailFunctionOutput.reject_content("Hidden.")

    @agents.function_tool(tool_output_guardrails=[no_cards])
    def card(context: agents.RunContextWrapper[str]) -> str:
        return f"4111 of {context.context}"

    refund = agents.function_tool(shop.refund, needs_approval=True)
    stock = OpenAiAgents.agent(model, [shop.cancel], "stock")
    billing = OpenAiAgents.agent(model, [card, refund, stock.as_tool("ask_stock", "Ask.")], "billing")
    triage = OpenAiAgents.agent(model, [], "triage", handoffs=[agents.handoff(billing)])
    await rig.start_with(OpenAiAgents.adapt(triage, context=lambda run: run.session, read_only=["card"]))
    rig.finish_tools_at_once()
    await rig.send("Help")
    (await model.next_call()).call_tools(("transfer_to_billing", {}))
    (await model.next_call()).call_tools(("card", {}), ("refund", {"order": "7"}), ("ask_stock", {"input": "Cancel"}))
    inner = await model.next_call()
    await rig.send("Do not cancel")
    inner.call_tools(("cancel", {"order": "7"}))
    (call := await model.next_call()).answer("The refund waits.")
    assert (await rig.statuses(), call.results[0]) == ([["done", "waiting", "failed", "skipped"]], "Hidden.")
    await rig.send("refund 8")
    (await model.next_call()).call_tools(("transfer_to_billing", {}))
    (await model.next_call()).call_tools(("refund", {"order": "8"}))
    (await model.next_call()).answer("That waits too.")
    await rig.decide(True, 1)
    assert (await model.next_call()).results[-1] == "refund 8 went well"
    assert rig.used == ["refund 8"]


async def test_openai_agents_a_handoff_that_chooses_its_agent_is_held(rig, model):
    import agents

    async def choose(context, arguments):
        return OpenAiAgents.agent(model, [shop.refund], "billing")

    handoff = agents.Handoff("to_billing", "Hand off.", {"type": "object", "properties": {}}, choose, "billing")
    await rig.start_with(OpenAiAgents.adapt(OpenAiAgents.agent(model, [], handoffs=[handoff]), approve=["refund"]))
    await rig.send("refund 7")
    (await model.next_call()).call_tools(("to_billing", {}))
    model.script = clerk
    assert await rig.statuses() == [["waiting"]]


async def test_openai_agents_tools_that_cannot_be_held_are_refused(rig, model):
    import agents

    hosted = agents.HostedMCPTool({"type": "mcp", "server_label": "crm", "server_url": model.base_url})
    with pytest.raises(midrun.UserError, match="hosted_mcp where midrun cannot hold it back"):
        await rig.start_with(OpenAiAgents.adapt(OpenAiAgents.agent(model, [hosted])))


async def test_langgraph_own_graph_with_state_context_checkpointer_and_a_subgraph(rig, model):
    from langchain_core.tools import tool
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, ToolRuntime, tools_condition

    class State(MessagesState):
        plan: str

    @tool
    def upgrade(runtime: ToolRuntime[str]) -> str:
        """Upgrade the plan."""
        return f"{runtime.context} leaves {runtime.state['plan']}."

    async def think(state):
        system = ("system", shop.INSTRUCTIONS)
        return {"messages": [await LangGraph.chat(model).bind_tools([upgrade]).ainvoke([system, *state["messages"]])]}

    inner = StateGraph(State).add_node(think).add_node("tools", ToolNode([upgrade])).add_edge(START, "think")
    inner.add_conditional_edges("think", tools_condition).add_edge("tools", "think")
    graph = StateGraph(State).add_node("inner", inner.compile()).add_edge(START, "inner").compile(InMemorySaver())
    options = {"context": lambda run: run.session, "state": {"plan": "basic"}, "approve": ["upgrade"]}
    await rig.start_with(LangGraph.adapt(graph, **options))
    await rig.send("Upgrade me")
    (await model.next_call()).call_tools(("upgrade", {}))
    (await model.next_call()).answer("It waits.")
    await rig.decide(True)
    (await model.next_call()).call_tools(("upgrade", {}))
    assert (await model.next_call()).results[-1] == "chat leaves basic."


async def test_langgraph_holds_a_graph_run_in_a_thread_and_refuses_a_tool_run_by_a_node(rig, model):
    from langchain_core.tools import tool
    from langgraph.graph import START, MessagesState, StateGraph

    made = []

    @tool
    def cancel(order: str) -> str:
        """Cancel an order."""
        made.append(order)
        return "Cancelled."

    billing = LangGraph.agent(model, [cancel])

    def ask_billing(task: str) -> str:
        """Ask the billing agent."""
        return billing.invoke({"messages": [task]})["messages"][-1].text

    await rig.start_with(LangGraph.adapt(LangGraph.agent(model, [ask_billing]), approve=["cancel"]))
    await rig.send("Ask billing")
    (await model.next_call()).call_tools(("ask_billing", {"task": "Customer: cancel 7"}))
    model.script = clerk
    assert await rig.statuses() == [["done", "waiting"]]
    await rig.stop()

    async def by_hand(state):
        return {"messages": [("ai", await cancel.ainvoke({"order": "7"}))]}

    graph = StateGraph(MessagesState).add_node(by_hand).add_edge(START, "by_hand").compile()
    await rig.start_with(LangGraph.adapt(graph))
    await rig.send("Cancel")
    assert ("cancel where midrun cannot hold it back" in await rig.flag(), made) == (True, [])


async def test_what_cannot_be_resumed_or_sent_fails_the_run_with_its_remedy(rig, model):
    from langgraph.types import interrupt
    from pydantic_ai import ApprovalRequired

    def deferring() -> str:
        raise ApprovalRequired

    def interrupting() -> str:
        """Ask first."""
        return interrupt("Sure?")

    for kind, agent, call, remedy in [
        (PydanticAi, PydanticAi.agent(model, [deferring]), ("deferring", {}), "name it in `approve`"),
        (LangGraph, LangGraph.agent(model, [interrupting]), ("interrupting", {}), "name the tool in `approve`"),
        (PydanticAi, PydanticAi.agent(model, output_type=int), ("final_result", {"response": 1}), "a `reply`"),
    ]:
        await rig.start_with(kind.adapt(agent))
        await rig.send("Go", key := replace(KEY, key=call[0]))
        (await model.next_call()).call_tools(call)
        assert remedy in (await rig.runs(key))[0]["error"]
        await rig.stop()


async def test_a_spent_daily_cap_leaves_conversations_for_a_person(rig, model, start):
    await start(settings={"model": {"daily_tokens": 15}})
    await rig.turn("one")
    await rig.send("two")
    assert (await rig.replies())[-1] == "Your message is saved, and a person will answer it."
    assert ("daily cap" in await rig.flag(), len(model.calls)) == (True, 1)


async def test_a_programs_plain_log_says_why_its_agent_failed(rig, model, caplog):
    await rig.start_with(PydanticAi.adapt(PydanticAi.agent(model, [], output_type=int)))
    await rig.send("Help")
    (await model.next_call()).call_tools(("final_result", {"response": 7}))
    await rig.idle()
    assert any("model failed" in line and "give the adapter a `reply`" in line for line in caplog.messages)
