"""Tools from a file, knowledge, and agents as tools."""

import docx
import fpdf
import pytest

from midrun.errors import UserError
from midrun.toolfiles import load_tools
from tests.processes import SAMPLES

TOOLS = '''
from __future__ import annotations
import threading
from typing import Literal
import midrun
import shop_helper

@midrun.tool(read_only=True)
def price(item: str, size: Literal["small", "large"] = "small", json: int = 1) -> dict:
    """Get a price.

    Args:
        item: What to price.
    """
    return {"item": item, "price": shop_helper.PRICE * json}

@midrun.tool(read_only=True)
def broken(): raise KeyError("no such shelf")

@midrun.tool(read_only=True, timeout=0.05)
def stuck(): threading.Event().wait(5)

@midrun.tool(read_only=True)
async def wordy(): return "x" * 50_000

@midrun.tool(read_only=True)
def quits(): raise SystemExit(1)

@midrun.tool(read_only=True)
async def cancelled():
    import asyncio
    raise asyncio.CancelledError
'''


@pytest.fixture
def tools_file(tmp_path):
    (tmp_path / "shop_helper.py").write_text("PRICE = 5")
    (tmp_path / "agent.py").write_text(TOOLS)
    return tmp_path / "agent.py"


def test_the_schema_comes_from_hints_and_docstring(tools_file):
    spec = load_tools(tools_file)[0].spec
    assert (spec.name, spec.description, spec.parameters["required"]) == ("price", "Get a price.", ["item"])
    assert spec.parameters["properties"] == {
        "item": {"type": "string", "description": "What to price."},
        "size": {"type": "string", "enum": ["small", "large"], "default": "small"},
        "json": {"type": "integer", "default": 1},
    }


async def test_every_outcome_becomes_a_result(rig, model, tools_file):
    await rig.start(tools=[str(tools_file)])
    await rig.send("Try them all")
    calls = [("price", {"item": "чай", "json": "2"}), *((name, {}) for name in ("broken", "stuck", "wordy", "quits"))]
    (await model.next_call()).call_tools(*calls, ("cancelled", {}))
    price, broken, stuck, wordy, quits, cancelled = (await model.next_call()).results
    assert price == '{"item":"чай","price":10}'
    assert broken == "The tool failed: KeyError: 'no such shelf'"
    assert stuck == "The tool did not answer in time."
    assert wordy.endswith("x\n[Cut here: 30000 more characters are left out.]")
    assert "tried to exit" in quits
    assert "was cancelled" in cancelled


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import midrun\n\n1 / 0", "line 3: ZeroDivisionError"),
        ("def broken(:", "SyntaxError"),
        ("def unmarked(): ...", "has no tools"),
        ("import midrun\n@midrun.tool\ndef many(*names): ...", "must be named"),
        ("import midrun\n@midrun.tool\ndef цена(): ...", "Latin letters"),
    ],
)
def test_a_faulty_tools_file_is_named_with_the_cause(tmp_path, source, cause):
    (tmp_path / "tools.py").write_text(source, encoding="utf-8")
    with pytest.raises(UserError, match=rf"tools\.py.*{cause}"):
        load_tools(tmp_path / "tools.py")


async def test_read_only_calls_of_one_step_run_in_parallel(rig, model):
    await rig.start()
    await rig.send("Both, please")
    (await model.next_call()).call_tools(("lookup", {"order": "1"}), ("lookup", {"order": "2"}))
    for use in reversed([await rig.tools.get(), await rig.tools.get()]):
        use.finish(f"order {use.order}")
    assert (await model.next_call()).results == ["order 1", "order 2"]


async def test_a_consulted_agent_has_its_own_model_and_budget(rig, model):
    clerk = {"model": {"name": "small"}, "max_steps": 1, "description": "Knows the stock."}
    await rig.start(agents=["clerk"], top={"agents": {"clerk": clerk}})
    await rig.send("In stock?")
    for respond in (lambda call: call.answer("Three left"), lambda call: call.call_tools(("nothing", {}))):
        (await model.next_call()).call_tools(("clerk", {"task": "Count the teapots"}))
        call = await model.next_call()
        assert call.body["model"] == "small"
        respond(call)
    call = await model.next_call()
    assert call.results == ["Three left", "The agent gave no answer in 1 steps."]
    call.answer("Three")
    assert (await rig.runs())[0]["usage"]["total_tokens"] == 75


async def search(rig, query):
    await rig.send("A question")
    (await rig.model.next_call()).call_tools(("search_knowledge", {"query": query}))
    call = await rig.model.next_call()
    call.answer("Fine")
    await rig.idle()
    return call.results[-1]


async def test_knowledge_copes_with_word_forms_and_takes_queries_as_text(rig):
    await rig.start(knowledge=str(SAMPLES / "knowledge"))
    assert (await search(rig, "returning unused items")).startswith("[policies.md] Returns")
    assert (await search(rig, "разбитую посуду")).startswith("[policies-ru.md] Разбитый товар")
    assert (await search(rig, 'zebra" OR * NEAR(')).startswith("Nothing found")


async def test_knowledge_follows_changes_and_reads_pdf_and_docx(rig, tmp_path):
    (folder := tmp_path / "knowledge").mkdir()
    (folder / "old.TXT").write_bytes("\ufeff# Часы\r\n\r\nМы работаем ночью.\r\n".encode())
    (folder / "broken.pdf").write_bytes(b"%PDF-1.4 and no more")
    await rig.start(knowledge="knowledge")
    assert await search(rig, "работа") == "[old.TXT] Часы\nМы работаем ночью."
    (folder / "old.TXT").unlink()
    word = docx.Document()
    word.add_paragraph("Kettles have a warranty.")
    word.save(folder / "terms.docx")
    pdf = fpdf.FPDF()
    pdf.add_page()
    pdf.set_font("helvetica")
    pdf.cell(text="Teapots have a warranty of two years, counted from the day of delivery.")
    pdf.output(folder / "terms.pdf")
    found = await search(rig, "warranties работа")
    assert ("terms.docx" in found, "terms.pdf" in found, "old.TXT" in found) == (True, True, False)


@pytest.mark.parametrize(
    ("question", "expected", "flagged"),
    [
        ("Can I return an unused teapot?", "within 30 days", False),
        ("Сколько стоит доставка?", "400 рублей", False),
        ("My card was charged twice for order 77", "a person will answer", True),
    ],
)
async def test_the_built_in_responder_quotes_only_a_clear_match(rig, question, expected, flagged):
    rig.names_model = False
    await rig.start(knowledge=str(SAMPLES / "knowledge"))
    await rig.send(question)
    [run] = await rig.runs()
    assert expected in run["reply"]
    assert run["model"] == "built-in responder"
    assert bool((await rig.conversation()).session.flag) == flagged
