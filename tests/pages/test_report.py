"""report.html, written by the real `midrun replay` and opened from disk."""

import asyncio
import re
import shutil

import pytest
from playwright.async_api import expect

from tests.fakes.model import echo
from tests.pages.browser import MARKUP, assert_fits_a_phone, assert_loaded, seconds_played
from tests.processes import MEDIA, midrun, read_lines, write_config, write_lines
from tests.replay.test_judge import FACTS, knowing, recorded, with_judge
from tests.replay.test_regression import BOT, spaced

pytestmark = pytest.mark.browser


@pytest.fixture
def replay(tmp_path, page):
    async def open_report(lines, *options, out="out"):
        write_lines(tmp_path / "chats.jsonl", *lines)
        finished = await midrun(tmp_path, "replay", "chats.jsonl", "--out", out, *options)
        await page.goto((tmp_path / out / "report.html").as_uri())
        return finished

    return open_report


@pytest.fixture
def agent(tmp_path, model):
    write_config(tmp_path, model={"name": "fake", "base_url": model.base_url, "retries": 0})
    model.script = echo
    return model


def total(page, label):
    return page.locator(".totals > div", has=page.get_by_text(label, exact=True)).locator("b")


async def test_a_conversation_has_its_timeline_media_and_both_answers(tmp_path, page, replay, agent):
    def script(call):
        call.answer("It is **on its way**.") if call.results else call.call_tools(("hand_to_person", {"summary": "?"}))

    agent.script = script
    for name in ("correction.ogg", "order-1042.png"):
        shutil.copy(MEDIA / name, tmp_path)
    await replay(
        [
            {"at": 0, "text": "Where is my order?"},
            {"at": 0, "file": "order-1042.png"},
            {"at": 0, "file": "correction.ogg"},
            {"at": 90, "role": "team", "from": "Support", "text": "It arrives on Tuesday."},
        ]
    )
    for label, value in {"Conversations": "1", "Failures": "0", "Tokens": "30", "Taken mid-run": "2"}.items():
        await expect(total(page, label)).to_have_text(value)
    await expect(page.locator(".timeline > span")).to_have_text(["Messages", "Reading", "Model", "Tools", "Answer"])
    await expect(page.locator(".timeline circle.joined")).to_have_count(2)
    await expect(page.locator(".transcript")).to_contain_text("1057")
    assert await seconds_played(page.locator("audio")) == pytest.approx(4.7, abs=0.5)
    await assert_loaded(page.locator(".pictures img"))

    agents, teams = page.locator(".answers .agent"), page.locator(".answers .team")
    await expect(agents.locator("strong")).to_have_text("on its way")
    await expect(teams).to_contain_text("It arrives on Tuesday.")
    left, right = await agents.bounding_box(), await teams.bounding_box()
    assert left["y"] == right["y"] and left["x"] + left["width"] <= right["x"]

    await page.locator(".run summary").click()
    await expect(page.get_by_text('hand_to_person(summary="?")')).to_be_visible()
    await assert_fits_a_phone(page)


async def test_failures_and_changed_answers_are_shown_and_can_be_picked_out(page, replay, agent):
    lines = [
        {"session": "same", "text": "tea", "expect": {"contains": "tea"}},
        {"session": "different", "text": "kettle"},
        {"session": "unmet", "text": "cups", "expect": {"contains": "saucers"}},
        {"session": "broken", "text": "crash"},
    ]
    await replay(lines, out="earlier")
    scripts = {"kettle": lambda call: call.answer("A new answer"), "crash": lambda call: call.fail(500)}
    agent.script = lambda call: scripts.get(call.last, echo)(call)
    await replay(lines, "--compare", "earlier")
    await expect(total(page, "Failures")).to_have_text("2")
    await expect(total(page, "Changed answers")).to_have_text("2")

    await page.get_by_role("radio", name="Failures").check()
    await expect(page.locator("h2")).to_have_text(["unmet", "broken"])
    await expect(page.locator(".conversation .callout")).to_contain_text(["reply contains “saucers”", "500"])
    await page.get_by_role("radio", name="Changed").check()
    await page.get_by_role("searchbox").fill("KETTLE")
    await expect(page.locator("h2")).to_have_text(["different"])
    await expect(page.locator(".answers .bubble")).to_have_text(["A new answer", "You said: kettle"])


async def test_a_large_report_builds_only_what_is_looked_at(page, replay):
    await replay([{"session": f"chat-{number}", "text": f"Ёлка n{number}x"} for number in range(400)])
    await expect(page.get_by_text("The built-in responder answered")).to_be_visible()
    cards = page.locator(".conversation")
    await expect(cards).to_have_count(25)
    await cards.last.scroll_into_view_if_needed()
    await expect(cards.nth(49).locator("h2")).to_have_text("chat-49")
    await page.keyboard.press("/")
    await page.keyboard.type("елка n377x")
    await expect(cards.locator("h2")).to_have_text(["chat-377"])
    await expect(page.locator("#count")).to_have_text("1 of 400")


async def test_transcripts_alone_make_a_report(tmp_path, page, replay):
    shutil.copy(MEDIA / "delivery-ru.ogg", tmp_path)
    await replay([{"file": "delivery-ru.ogg"}, {"file": "gone.ogg"}, {"role": "team", "text": "400"}], "--no-agent")
    await expect(page.get_by_text("No agent was run")).to_be_visible()
    await expect(page.locator(".transcript")).to_contain_text("доставка")
    await expect(page.locator(".failure")).to_contain_text("gone.ogg was not found")
    await expect(page.locator(".team .bubble")).to_have_text("400")


async def test_chat_text_stays_text(tmp_path, page, replay, agent):
    agent.script = lambda call: call.answer(f"{MARKUP} ![x](http://127.0.0.1:1/x.png) [go](javascript:alert(3))")
    name = "<img src=x class=injected>.html"
    (tmp_path / name).write_text(MARKUP)
    said = {"session": MARKUP, "from": MARKUP, "text": MARKUP}
    await replay([said, said | {"file": name, "expect": {"lacks": MARKUP}}, said | {"role": "team"}])
    for words in ("", "onerror"):  # As written into the page, and then as unpacked by its script.
        await page.get_by_role("searchbox").fill(words)
        await expect(page.locator("#count")).to_have_text("1 of 1" if words else "1 conversation")
        await expect(page.locator("h2")).to_have_text(MARKUP)
        for side in ("customer", "agent", "team"):
            await expect(page.locator(f".{side} .bubble").first).to_contain_text(MARKUP)
        await expect(page.locator(".file bdi")).to_have_text(name)
        await expect(page.locator("main :is(img, script, a[href^='javascript'], a[href^='files'])")).to_have_count(0)


async def test_the_report_leads_with_the_grades_and_then_the_topics(tmp_path, page, replay, agent):
    facts = FACTS | {f"My cup came smashed {MARKUP}": f"We replace broken things. {MARKUP}"}
    agent.script = with_judge(knowing({"Is postage expensive?": FACTS["Is postage expensive?"]}))
    await replay(recorded(facts), "--judge", out="earlier")
    agent.script = with_judge(knowing({question: FACTS[question] for question in list(FACTS)[::3]}))
    await replay(recorded(facts), "--judge", "--compare", "earlier")
    await expect(page.locator("main > section").first).to_contain_text("40% of 5 gradable questions got the right")
    await expect(page.get_by_role("row", name="Wrong")).to_contain_text(re.compile(r"60%\s+23–88%"))
    await expect(page.get_by_role("table", name="by language").get_by_role("rowheader").first).to_have_text("English")
    await page.get_by_role("button", name="1 worse").click()
    await expect(page.locator(".grade")).to_have_text([re.compile(r"Wrong\s+Was right.\s+It is wrong")])

    topic = page.locator(".topic").first
    await topic.locator("summary").click()
    await expect(topic.locator("summary")).to_contain_text("2 of 2")
    await expect(topic.locator("pre")).to_contain_text(f"We replace broken things. {MARKUP}")
    await topic.get_by_role("button", name="Show the conversations").click()
    await expect(page.locator(".conversation h2")).to_have_text(["2", "4"])
    await assert_fits_a_phone(page)


async def test_files_that_were_never_exported_are_not_called_unreadable(tmp_path, page):
    (tmp_path / "empty.ogg").touch()
    bodies = ["Ann: <Media omitted>", "Ann: <Media omitted>", "Ann: empty.ogg (file attached)", "Ann left"]
    (tmp_path / "chat.txt").write_text("".join(f"14/03/2025, 09:30 - {body}\n" for body in bodies))
    assert "1 unreadable file, 2 files not in the export" in (await midrun(tmp_path, "replay", "chat.txt")).out
    await page.goto((tmp_path / "midrun-out/report.html").as_uri())
    await expect(total(page, "Unreadable files")).to_have_text("1")
    await expect(total(page, "Files not exported")).to_have_text("2")
    await expect(page.get_by_text("Not played: notices, calls and deleted messages (1)")).to_be_visible()


async def test_the_filter_finds_failures_and_is_true_after_back_and_the_median_is_one(tmp_path, page, replay, agent):
    async def script(call):
        await asyncio.sleep(2 * (call.last == "slow"))
        echo(call)

    agent.script = script
    await replay([{"session": "a", "text": "slow", "expect": {"contains": "saucers"}}, {"session": "b", "text": "x"}])
    seconds = [run["seconds"] for run in read_lines(tmp_path / "out/runs.jsonl")]
    shown = float((await total(page, "Median run time").inner_text()).removesuffix(" s"))
    assert shown == pytest.approx(sum(seconds) / 2, abs=0.06)
    await page.get_by_role("searchbox").fill("saucers")
    await page.get_by_role("radio", name="Failures").check()
    await expect(page.locator("h2")).to_have_text(["a"])
    await page.goto((tmp_path / "out/transcripts.txt").as_uri())
    await page.go_back()
    await expect(page.locator("h2")).to_have_text(["a", "b"])
    await expect(page.get_by_role("radio", name="All")).to_be_checked()
    await expect(page.get_by_role("searchbox")).to_have_value("")


async def test_files_buttons_presses_approvals_and_silence_are_shown(tmp_path, page, replay):
    (tmp_path / "bot.py").write_text(BOT)
    write_config(tmp_path, agents={"default": {"handler": "bot.py:answer"}})
    await replay(spaced({"text": "Tea"}, {"press": "Black"}, {"text": "Thanks"}, {"text": "Refund"}))
    await expect(page.locator(".agent").first).to_contain_text(re.compile(r"menu\.txt.*Green\s*Black", re.DOTALL))
    for text in ("Pressed a button", "The agent chose to send nothing.", "Waits for approval"):
        await expect(page.get_by_text(text)).to_be_visible()
