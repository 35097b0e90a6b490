"""The playground in Chromium, against the real process."""

import re
from types import SimpleNamespace

import pytest
from playwright.async_api import expect

from midrun import App
from tests.console.helpers import add_operator, listed, sign_in
from tests.fakes.model import echo
from tests.pages.browser import assert_fits_a_phone, assert_loaded, seconds_played
from tests.pages.writing import PICTURE, button, give_file, mounted_at, speaking_microphone, write
from tests.processes import API_TOKEN, MEDIA, midrun
from tests.serve.helpers import stored

pytestmark = pytest.mark.browser

HANDLER = """
import midrun

@midrun.tool(test_result="The order is cancelled.")
def cancel(order: int) -> str:
    raise AssertionError("not in a test")

@midrun.tool(approve=True)
def refund(order: int) -> str:
    return "Refunded."

async def answer(run):
    if run.messages[-1].text != "Yes":
        return midrun.Reply("Cancel this one?", files=[midrun.File(b"Order 7", "order.txt")], buttons=["Yes", "No"])
    said = await run.call(cancel, order=7)
    try:
        await run.call(refund, order=7)
    except midrun.AwaitingApproval:
        return said
"""


@pytest.fixture
def browser_flags(tmp_path):
    return speaking_microphone(tmp_path)


def link(page, name):
    return page.get_by_role("link", name=name)


async def test_a_burst_of_text_voice_and_a_captioned_image_gets_one_answer(serve, page, model):
    server = await serve(telegram=None)
    await page.goto((await server.printed(r"Console.*: (\S+)"))[1])
    await write(page, "Where is my order 1042?")
    first = await model.next_call()
    await expect(page.get_by_text("The agent is working")).to_be_visible()
    await page.locator("input[type=file]").set_input_files(MEDIA / "correction.ogg")
    await button(page, "Send").click()
    await give_file(page.locator("body"), "drop", "order.png", PICTURE)
    await assert_loaded(page.locator(".chip img"))
    await write(page, "It is this one.")
    await expect(page.locator(".customer .fate")).to_contain_text(["Started a run"] + ["Handed to the running"] * 2)
    await first.cancelled.wait()
    call = await model.until(lambda: next((each for each in model.calls if each.images), None))
    assert "1057" in call.text

    await assert_loaded(page.locator(".customer", has_text="It is this one.").locator("img"))
    player = await page.locator("audio").element_handle()
    assert await seconds_played(player) == pytest.approx(4.7, abs=0.5)
    call.answer("Order 1057 is being packed.")
    await expect(page.locator(".agent .bubble")).to_have_text(["Order 1057 is being packed."])
    await expect(page.locator(".agent .fate")).to_have_text("Delivered")
    await expect(page.locator(".run summary")).to_have_text([re.compile(r"2 taken mid-run\s+15 tokens")])
    await expect(page.get_by_role("figure", name="Timeline")).to_be_visible()
    assert await player.evaluate("player => player.isConnected && player.played.length"), "an update reset the player"
    assert (await listed(server), len(await listed(server, mode="test"))) == ([], 1)
    await assert_fits_a_phone(page)


async def test_the_starter_suggests_what_to_ask_and_a_recording_is_transcribed(serve, page, tmp_path):
    await midrun(tmp_path, "init")
    agents = {"default": {"knowledge": "knowledge"}}
    await sign_in(page, await serve(model=None, agents=agents, embeddings={"model": "none"}), "/playground")
    await expect(page.get_by_text("The built-in responder answers")).to_be_visible()
    await button(page, "Tell me about opening hours.").click()
    await expect(page.locator(".agent .bubble")).to_contain_text("9:00")
    await button(page, "Record a voice note").click()
    await expect(page.get_by_role("timer")).to_have_text(re.compile(r"0:(0[3-9]|[1-5]\d)"))
    await button(page, "Send").click()
    await expect(page.locator(".transcript")).to_contain_text("return")


async def test_conversations_are_kept_for_each_agent_and_operator_with_their_earlier_pages(serve, page, model, capsys):
    model.script = echo
    server = await serve(agents={"default": {}, "sales": {}})
    said = page.locator(".customer .bubble")
    await sign_in(page, server, "/playground")
    await write(page, "This is the first.")
    await expect(page.locator(".agent")).to_have_count(1)
    await link(page, "sales").click()
    await page.get_by_role("textbox").fill("A draft")
    await link(page, "default").click()
    await expect(said).to_have_text(["This is the first."])
    await link(page, "sales").click()
    await expect(page.get_by_role("textbox")).to_have_value("A draft")
    await link(page, "Inbox").first.click()
    await link(page, "Playground").first.click()
    await link(page, "New").click()
    await write(page, "This is the second.")
    await expect(said).to_have_text(["This is the second."])
    await page.get_by_text("History").click()
    await link(page, "This is the first.").click()

    address = page.url.replace("/playground?", "/playground/messages?")
    for number in range(55):
        assert (await server.http.post(address, json={"id": f"m{number}", "text": f"Line {number}."})).is_success
    await expect(said.last).to_have_text("Line 54.")
    await link(page, "Earlier messages").click()
    await expect(said.first).to_have_text("This is the first.")
    await write(page, "And one more.")
    await expect(said.last).to_have_text("And one more.")

    await button(page, "Sign out").click()
    await expect(page).to_have_url(f"{server.url}/sign-in")
    await sign_in(page, server, "/playground", await add_operator(server, capsys))
    await expect(page.get_by_text("Write the way customers do")).to_be_visible()


async def test_a_slow_sign_out_is_not_cut_off_by_the_page_finding_itself_signed_out(serve, page):
    server = await serve()
    await sign_in(page, server, "/playground")

    async def answer_after_a_refusal(route):
        async with page.expect_response(lambda each: each.status == 401 and "part=" in each.url):
            response = await route.fetch(max_redirects=0)
        await server.http.get("/healthz")
        await route.fulfill(response=response)

    await page.route("**/sign-out", answer_after_a_refusal)
    await button(page, "Sign out").click()
    await expect(page).to_have_url(f"{server.url}/sign-in")


async def test_a_run_is_stopped_and_a_cut_response_sends_nothing_twice(serve, page, model, tmp_path):
    await sign_in(page, await serve(), "/playground")

    async def cut_response(route):
        await route.fetch()
        await route.abort()

    await page.route("**/playground/messages?*", cut_response)
    await write(page, "Tell me everything.")
    first = await model.next_call()
    await expect(page.locator("#unsent")).to_contain_text("No connection")
    await page.unroute_all(behavior="wait")
    async with page.expect_response(re.compile("/playground/messages")):
        await page.reload()
    await button(page, "Stop").click()
    await first.cancelled.wait()
    await expect(page.get_by_text("Run stopped")).to_have_count(1)
    await write(page, "Tell me less.")
    await model.next_call()
    await write(page, "/stop")
    await expect(page.get_by_text("Run stopped")).to_have_count(2)
    await expect(page.locator("#unsent")).to_be_empty()
    assert stored(tmp_path, "SELECT count(*) FROM inbox") == [(4,)]


@pytest.fixture
async def mounted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bot.py").write_text(HANDLER)
    bot = App(agents={"default": {"handler": "bot.py:answer"}}, http={"token": API_TOKEN})
    async with mounted_at("/support", bot) as url:
        yield SimpleNamespace(url=url)


async def test_files_buttons_made_up_results_and_approvals_are_shown_also_under_a_prefix(mounted, page):
    await sign_in(page, mounted, "/playground")
    await expect(page.locator(".heading")).to_contain_text("your function")
    await button(page, "What can you help me with?").click()
    await expect(link(page, "order.txt")).to_be_visible()
    await button(page, "Yes").dblclick()
    await expect(page.locator(".agent .bubble").last).to_have_text("The order is cancelled.")
    await expect(page.locator(".customer .bubble")).to_contain_text(
        ["What can you", re.compile(r"Cancel this one\?\s+Yes")]
    )
    await expect(page.locator("dd", has_text="cancel(")).to_contain_text("made up")
    await expect(page.locator("dd", has_text="refund(")).to_contain_text("Waiting for approval")
    await expect(button(page, "No")).to_have_count(0)
