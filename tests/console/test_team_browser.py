"""The console as a team uses it: two browsers at once, a slow line, a lost response, a tab out of sight."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from fastapi import FastAPI
from playwright.async_api import expect

import midrun
from midrun.memory import saved_replies
from tests.console.desk import key_of, on_loopback
from tests.console.helpers import button, sign_in, write
from tests.fakes.model import echo
from tests.fakes.server import PATIENCE
from tests.pages.browser import MARKUP, assert_fits_a_phone, assert_loaded
from tests.processes import API_TOKEN, MEDIA

pytestmark = pytest.mark.browser

# Playwright keeps every page in sight, so the page is told that it is not. Its sounds and notifications are real.
OUT_OF_SIGHT = """() => {
    window.heard = [];
    const {start} = OscillatorNode.prototype;
    OscillatorNode.prototype.start = function () { heard.push("sound"); start.call(this); };
    window.Notification = class extends Notification {
        constructor(title, options) { super(title, options); heard.push(`${title}: ${options.body}`); }
    };
    Object.defineProperty(document, "hidden", {value: true});
    document.dispatchEvent(new Event("visibilitychange"));
}"""
CUT_LABELS = """labels => labels.filter(label => {
    const [own, bar] = [label, label.closest("foreignObject")].map(each => each.getBoundingClientRect());
    return own.top < bar.bottom - 1 && own.right > bar.right;
}).length"""


def asking_for_person(call):
    if "help" in call.last and call.messages[-1]["role"] == "user":
        return call.call_tools(("hand_to_person", {"summary": "Needs help. " * (40 if "much" in call.last else 1)}))
    return call.answer("Noted.")


@pytest.fixture
async def console(desk, model, page):
    """A signed-in browser, and a conversation that waits for a person."""
    model.script = asking_for_person
    await desk.start(tools=[str(Path(__file__).with_name("approving_tools.py"))])
    await desk.write("I need help")
    await desk.settle()
    async with desk.served():
        await sign_in(page, desk, "/conversations/1", (await desk.hire("Day", "admin")).token)
        yield desk


@pytest.fixture
async def colleague(console, page):
    """Another operator's browser, on the same conversation."""
    context, errors = await page.context.browser.new_context(), []
    context.set_default_timeout(PATIENCE * 1000)
    context.on("weberror", errors.append)
    await sign_in(other := await context.new_page(), console, "/conversations/1", (await console.hire("Night")).token)
    yield other
    await context.close()
    assert errors == []


async def sent_by_people(desk, chat="chat"):
    replies = (await desk.rig.conversation(key_of(chat))).replies
    return [(each.body.text, *(file.size for file in each.body.files)) for each in replies if each.body.author]


async def test_two_operators_on_one_conversation(console, page, colleague):
    await expect(page.locator(".presence")).to_have_text("Night is viewing")
    place = await button(colleague, "Take over").bounding_box()
    await button(page, "Take over").click()
    await expect(colleague.get_by_text("Day has this conversation")).to_be_visible()
    await colleague.mouse.click(place["x"] + place["width"] / 2, place["y"] + 10)  # A moment too late.
    await expect(colleague.get_by_role("dialog")).to_contain_text("Take over all the same? Day has this conversation.")
    await button(colleague, "Cancel").click()
    await colleague.get_by_label("More").click()
    await button(colleague, "Hand back").click()
    await expect(colleague.get_by_role("dialog")).to_contain_text("Hand back all the same?")
    await colleague.keyboard.press("Escape")
    assert (await console.admin.look())["held_by"] == "Day" and await console.admin.listed(queue="waiting") == ["chat"]

    await colleague.locator("#reply textarea").fill("No refunds.")
    await expect(page.locator(".presence")).to_have_text("Night is typing…")
    await write(page, "Yes, in full.")
    await expect(colleague.locator(".message.team .bubble")).to_have_text("Yes, in full.")
    await button(colleague, "Send").click()
    await expect(colleague.locator("#outgoing")).to_contain_text("Day replied: “Yes, in full.”")
    await button(colleague, "Edit").click()
    await expect(colleague.locator("#reply textarea")).to_have_value("No refunds.")
    await write(colleague, "And sorry.")
    await button(colleague, "Send anyway").click()
    await expect(page.get_by_text("Night has this conversation")).to_be_visible()
    assert await sent_by_people(console) == [("Yes, in full.",), ("And sorry.",)]

    await colleague.get_by_label("More").click()
    await expect(button(colleague, "Erase")).to_have_count(0)
    await button(colleague, "Assign to Day").click()
    await expect(page.locator(".banner")).to_contain_text("Assigned by Night, and waits for Day.")
    await colleague.locator("#reply textarea").fill("Half a thought")
    await page.get_by_label("More").click()
    await button(page, "Erase").click()
    await page.get_by_role("dialog").get_by_role("button", name="Erase").click()
    await expect(colleague.get_by_role("alert")).to_contain_text("This conversation has been erased")
    await expect(colleague.locator("#reply textarea")).to_have_value("Half a thought")
    await expect(button(colleague, "Send")).to_be_disabled()


async def test_a_large_file_on_a_slow_line_shows_its_progress_and_outlives_the_page(console, page):
    await console.write("Hello", "other", "Other")
    large = {"name": "large.bin", "mimeType": "application/octet-stream", "buffer": bytes(6_000_000)}
    await page.locator("input[type=file]").set_input_files(large)
    await page.locator("#reply textarea").fill("The manual")
    await page.locator(".row", has_text="Other").click()
    await page.go_back()
    await expect(page.locator("#attached")).to_have_text("large.bin")  # A draft keeps its files.
    await expect(page.locator("#reply textarea")).to_have_value("The manual")

    line = await page.context.new_cdp_session(page)
    speed = {"offline": False, "latency": 0, "downloadThroughput": -1}
    await line.send("Network.enable")
    await line.send("Network.emulateNetworkConditions", speed | {"uploadThroughput": 100_000})
    await button(page, "Send").click()
    await expect(page.locator("#outgoing")).to_contain_text(re.compile(r"Sending, [1-9]\d?%"))
    await page.locator(".row", has_text="Other").click()
    await expect(page.locator("#elsewhere")).to_contain_text("To Customer: Sending")
    assert await sent_by_people(console) == []
    await line.send("Network.emulateNetworkConditions", speed | {"uploadThroughput": -1})
    await expect(page.locator("#elsewhere")).to_be_empty()
    assert await sent_by_people(console) == [("The manual", 6_000_000)]


async def test_a_reply_whose_response_is_lost_is_sent_once(console, page):
    async def cut(route):
        await route.fetch()
        await route.abort()

    await page.route("**/replies?*", cut)
    await write(page, "Once")
    await expect(page.locator("#outgoing")).to_contain_text("Trying again. The server has not confirmed it.")
    await page.reload()
    await expect(page.locator("#outgoing")).to_contain_text("Once")
    await expect(page.locator("#reply textarea")).to_have_value("")
    await page.unroute_all(behavior="wait")
    await expect(page.locator("#outgoing")).to_be_empty()
    assert await sent_by_people(console) == [("Once",)]


async def test_a_tab_out_of_sight_counts_sounds_and_notifies(console, page):
    await page.context.grant_permissions(["notifications"])
    await page.goto(f"{console.url}/overview")
    await expect(page).to_have_title("(1) Overview · midrun")
    await page.evaluate(OUT_OF_SIGHT)
    await console.write("Hello", "content", "Content")
    await console.write("Please help", "other", "Other")
    await expect(page).to_have_title("(2) Overview · midrun")
    assert await page.evaluate("heard") == ["sound", "Other: Needs help."]

    later = await page.context.new_page()  # It takes the stream over, and passes the count on.
    await later.goto(f"{console.url}/team")
    await expect(later).to_have_title("(2) Team · midrun")
    await console.write("More help", "third", "Third")
    await expect(page).to_have_title("(3) Overview · midrun")
    await later.close()
    await console.write("Hello", "chat")
    await console.admin.do("dismiss")
    await expect(page).to_have_title("(2) Overview · midrun")
    assert len(await page.evaluate("heard")) == 2


async def test_unread_marks_and_keys_work_through_a_queue_of_sixty(console, page):
    for number in range(2, 61):
        await console.write("Some help", str(number), f"Customer {number}")
        await console.settle(str(number))
    await page.get_by_role("link", name="Waiting 60").click()
    await expect(page.locator(".row.unread")).to_have_count(49)

    async def arrives_at(key, title):
        async with page.expect_navigation():
            await page.keyboard.press(key)
        await expect(page.locator("h1")).to_have_text(title)

    await arrives_at("j", "Customer")
    await arrives_at("j", "Customer 2")
    await expect(page.locator(".row.unread")).to_have_count(48)
    await write(page, "Here I am.")
    await expect(page.get_by_role("link", name="Mine 1")).to_be_visible()
    await page.keyboard.press("Escape")
    await arrives_at("j", "Customer 3")  # Though the last one has left the list.
    await arrives_at("k", "Customer")
    async with page.expect_navigation():
        await page.locator(".row").last.click()
    await arrives_at("j", "Customer 52")
    await arrives_at("k", "Customer 51")
    await page.get_by_label("Mode", exact=True).select_option("test")
    await expect(page.get_by_text("Nobody is waiting")).to_be_visible()


async def test_notes_saved_replies_drafts_transcripts_and_approvals(console, page, model):
    await console.rig.db.write(saved_replies.save, "sorry", "We are sorry.")
    await page.get_by_role("link", name="Team").click()
    await page.get_by_label("Saved reply", exact=True).fill(f"Hello {{name}} {MARKUP}")
    await page.get_by_label("Saved reply's name").fill("hello")
    await button(page, "Save reply").click()
    await expect(page.locator("#saved-replies li")).to_have_count(2)
    await page.get_by_label("Operator's name").fill(MARKUP[:60])
    await button(page, "Add operator").click()
    await expect(page.locator("#token code")).to_have_text(re.compile(r"[\w-]{43}"))
    await page.get_by_role("button", name="Revoke <").click()
    await page.get_by_role("dialog").get_by_role("button", name="Revoke").click()
    await expect(page.locator("#operators li")).to_have_count(1)

    model.script = lambda call: (
        call.answer("Noted.") if call.results[1:] else call.call_tools(("refund", {"order": "7", "amount": 5}))
    )
    await console.write("Refund it")
    await page.goto(f"{console.url}/conversations/1")
    await button(page, "Approve").click()
    await expect(page.locator(".approval")).to_contain_text("Decided by Day")
    await expect(page.locator(".run", has_text="Refunded.")).to_have_count(1)
    await console.settle()

    model.script = lambda call: call.answer("A draft.")
    await button(page, "Take over").click()
    await button(page, "Draft for me").click()
    field = page.locator("#reply textarea")
    await expect(field).to_have_value("A draft.")
    await field.fill("/hel")
    await expect(page.get_by_role("option", name="/hello")).to_be_visible()
    await page.keyboard.press("Enter")
    await expect(field).to_have_value(f"Hello Customer {MARKUP}")
    await page.get_by_role("radio", name="Note").check()
    await button(page, "Add note").click()
    await expect(page.locator(".message.note .bubble")).to_have_text(f"Hello Customer {MARKUP}")
    assert await sent_by_people(console) == []

    await console.rig.send_file(MEDIA / "correction.ogg")
    await button(page, "Correct the transcript").click()
    await expect(page.get_by_label("Transcript", exact=True)).to_have_value(re.compile("1057"))
    await page.get_by_label("Transcript", exact=True).fill("I meant order 1075.")
    await button(page, "Save").click()
    await expect(page.locator(".transcript")).to_have_text("I meant order 1075.")
    await expect(page.locator(".injected")).to_have_count(0)


async def test_the_timeline_is_live_and_tells_arriving_from_being_taken(desk, page, model):
    await desk.start()
    await desk.write("Where is order 1042?")
    (await model.next_call()).call_tools(("lookup", {"order": "1042"}))
    use = await desk.rig.tools.get()
    await desk.write("I meant 1057")
    async with desk.served():
        await sign_in(page, desk, "/conversations/1")
        await page.locator(".run summary").click()
        clock = page.locator(".timeline figcaption > span").last
        for _ in range(2):  # Nothing is stored meanwhile.
            await expect(clock).not_to_have_text(await clock.inner_text())
        await expect(page.locator("circle.arrival")).to_have_count(2)
        await expect(page.locator("circle.joined")).to_have_count(0)
        use.finish("Packed.")
        await expect(page.locator("circle.joined title")).to_contain_text("text is taken by the run")
        arrived, taken = [
            await page.locator(f"circle.{each}").last.get_attribute("cx") for each in ("arrival", "joined")
        ]
        assert float(taken[:-1]) > float(arrived[:-1]) + 10
        (await model.next_call()).answer("Packed.")
        await expect(page.locator("circle.answer")).to_be_visible()
        for width in (1280, 360, 200):
            await page.set_viewport_size({"width": width, "height": 700})
            assert await page.locator("foreignObject span").evaluate_all(CUT_LABELS) == 0


async def test_every_view_fits_a_phone_and_banners_leave_room_for_the_chat(console, page):
    await console.write("So much help")
    await console.settle()
    await console.admin.do("take-over")
    await assert_fits_a_phone(page)
    await expect(page.get_by_text("Admin has this conversation")).to_be_visible()
    chat = await page.locator(".scroller").bounding_box()
    assert chat["width"] == 360 and chat["y"] < 0.2 * 700 and chat["height"] > 0.6 * 700
    await button(page, "Details").click()
    await expect(page.locator("#details")).to_contain_text("Customer")
    await expect(page.locator("#details")).to_be_in_viewport()
    for path in ("/", "/overview?days=90", "/team", "/docs", "/nowhere"):
        await page.goto(console.url + path)
        await assert_fits_a_phone(page)
        assert await page.locator("main").evaluate("main => main.scrollWidth <= main.clientWidth"), path


@pytest.mark.parametrize(("trouble", "cause"), [("429", "429"), ("hang", "did not answer within 2 s")])
async def test_a_providers_trouble_is_shown_with_its_cause_until_it_ends(serve, page, model, trouble, cause):
    model.script = (lambda call: call.fail(429, "Slow down.")) if trouble == "429" else (lambda call: None)
    server = await serve(model={"timeout": 2})
    await server.send("Hello")
    await server.printed("dependency down")
    await sign_in(page, server, "/conversations/1")
    banner = page.locator(".inbox .banner")
    await expect(banner).to_contain_text("model fake")
    await expect(banner).to_contain_text(re.compile(cause))
    await expect(page.get_by_text("The agent is working")).to_be_visible()
    model.script = echo
    await expect(page.locator(".agent .bubble")).to_have_text("You said: Hello")
    await expect(banner).to_have_count(0)
    await page.get_by_role("link", name="Overview").click()
    await expect(page.locator(".health li", has_text="model fake")).to_contain_text("Was down for")


async def test_the_console_works_where_an_app_is_mounted(page, tmp_path):
    async def answer(run):
        return midrun.Reply("Your label.", files=[midrun.File(MEDIA / "order-1042.png")])

    asked = []
    page.on("request", lambda request: asked.append(request.url))
    async with midrun.App(agent=answer, data_dir=tmp_path, http={"token": API_TOKEN}) as bot:
        (api := FastAPI()).mount("/support", bot.asgi)
        async with on_loopback(api) as url:
            await sign_in(page, SimpleNamespace(url=url), "/support")
            await bot.send("chat", "My label?")
            await page.locator(".row", has_text="Your label.").click()
            await assert_loaded(page.locator(".pictures img"))
            await expect(button(page, "Draft for me")).to_have_count(0)
            await write(page, "Anything else?")
            await button(page, "Hand back").click()
            await expect(button(page, "Take over")).to_be_visible()
            assert (await anext(bot.replies("chat", after=1))).text == "Anything else?"
            await button(page, "Sign out").click()
            await expect(page.get_by_label("Token")).to_be_visible()
    assert [each for each in asked if not each.startswith(f"{url}/support")] == []
