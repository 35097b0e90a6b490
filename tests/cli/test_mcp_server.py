"""An AI client builds a bot through the real `midrun mcp`."""

import mcp

from tests.processes import COMMAND, environment

TOOLS = '''
import os, midrun

@midrun.tool(read_only=True)
async def lookup_order(order_id: str) -> str:
    """Get an order's status."""
    import asyncio
    print("Noise on standard output")
    await asyncio.sleep(1)
    return f"{order_id} has shipped, says {os.environ['MIDRUN_MODEL__API_KEY']}"
'''


def connect(folder, **env):
    return mcp.Client(
        mcp.StdioServerParameters(command=COMMAND[0], args=[*COMMAND[1:], "mcp"], cwd=folder, env=environment(**env))
    )


async def use(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.structured_content


async def test_a_client_builds_a_bot_in_an_empty_folder_and_gets_one_answer_to_a_burst(tmp_path, model):
    model.script = lambda call: (
        call.answer(call.text) if call.results else call.call_tools(("lookup_order", {"order_id": "7"}))
    )
    async with connect(tmp_path, MIDRUN_MODEL__BASE_URL=model.base_url, MIDRUN_MODEL__API_KEY="sk-private") as client:
        await use(client, "write_file", path="tools.py", content="import midrun\n1 / 0")
        await use(client, "write_file", path="faq/hours.md", content="We open at nine.")
        setup = {"instructions": "Be brief.\nBe kind.", "tools": ["tools.py"], "knowledge": "faq"}
        await use(client, "save_agent", name="shop", session_key="{{ sender.id }}", **setup)
        assert "line 2" in str(await use(client, "validate"))
        await use(client, "write_file", path="tools.py", content=TOOLS)
        assert (await use(client, "validate"))["valid"]

        burst = [{"text": "Order 7?"}, {"text": "It is a gift", "at": 0.3}, {"text": "For Friday", "at": 0.4}]
        result = await use(client, "send_test_messages", messages=burst)
        assert [receipt["delivered"] for receipt in result["receipts"]] == [False, True, True]
        [reply] = result["replies"]
        assert all(words in reply for words in ("For Friday", "7 has shipped, says [secret]"))
        [run] = (await use(client, "list_runs"))["runs"]
        assert (run["received_messages"], run["reply"]) == (2, reply)
        assert (
            "It is a gift" in (await use(client, "send_test_messages", messages=[{"text": "Remember?"}]))["replies"][0]
        )


async def test_it_keeps_comments_stays_in_the_folder_and_shows_no_secret(tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "out").symlink_to(tmp_path)
    config = '# Ours.\n[telegram]\ntoken = "1:private-token"\n\n[agents.default]\nmax_steps = 5 # Enough.\n'
    (project / "midrun.toml").write_text(config)
    async with connect(project) as client:
        for tool, arguments in [
            ("write_file", {"path": "../escaped.py", "content": ""}),
            ("write_file", {"path": "out/escaped.py", "content": ""}),
            ("write_file", {"path": "midrun.toml", "content": ""}),
            ("read_file", {"path": "midrun.toml"}),
            ("read_file", {"path": ".midrun/http-token"}),
            ("save_agent", {"knowledge": str(tmp_path)}),
            ("save_agent", {"agents": ["default"]}),
            ("send_test_messages", {"messages": [{"file": "midrun.toml"}]}),
        ]:
            assert (await client.call_tool(tool, arguments)).is_error, arguments
        assert (project / "midrun.toml").read_text() == config
        await use(client, "save_agent", max_steps=7, accept_while_running=False)
        assert "private-token" not in str(await use(client, "get_project"))
    assert (project / "midrun.toml").read_text() == config.replace("5", "7") + "accept_while_running = false\n"
    assert not (tmp_path / "escaped.py").exists()
