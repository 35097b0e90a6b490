"""The website chat in Chromium, on a site of another origin with hostile styles and a strict security policy."""

import re

import pytest
from playwright.async_api import expect

import midrun
from tests.channels.site import SECRET, Shop, signed
from tests.console.helpers import act, conversation, listed
from tests.fakes.model import echo
from tests.pages.browser import MARKUP, assert_loaded
from tests.pages.writing import PICTURE, button, give_file, mounted_at, speaking_microphone, write
from tests.processes import ROOT
from tests.serve.helpers import free_port

pytestmark = pytest.mark.browser


@pytest.fixture
def browser_flags(tmp_path):
    return speaking_microphone(tmp_path)


@pytest.fixture
async def shop(serve):
    async with Shop() as shop:
        website = {"origins": [shop.url], "secret": SECRET, "max_upload_mb": 1, "messages_per_minute": 200}
        shop.server = await serve(telegram=None, http={"port": free_port()}, website=website)
        shop.chat_url = shop.server.url
        yield shop


async def visit(tab, url):
    await tab.goto(url)
    await button(tab, "Open the chat").click()


def own(tab):
    return tab.locator(".you .text")


async def test_a_burst_of_text_screenshots_and_voice_gets_one_answer(shop, page, model):
    await visit(page, shop.url)
    await write(page, "Where is my order 1042?")
    first = await model.next_call()
    await expect(page.get_by_role("img", name="Writing an answer")).to_be_visible()
    await give_file(page.get_by_role("textbox"), "paste", "pasted.png", PICTURE)
    await give_file(page.get_by_role("log"), "drop", "large.png", b"x", times=1_000_001)
    await expect(page.get_by_role("alert")).to_have_text("A message takes up to 10 files and 1 MB.")
    await give_file(page.get_by_role("log"), "drop", "dropped.png", PICTURE + b"\0")
    await write(page, "These two, please.")
    await first.cancelled.wait()
    await button(page, "Record a voice note").click()
    await expect(page.get_by_role("timer")).to_be_visible()
    await page.keyboard.press("Escape")
    await button(page, "Record a voice note").click()
    await expect(page.get_by_role("timer")).to_have_text(re.compile(r"0:(0[3-9]|[1-5]\d)"))
    await button(page, "Send").click()
    await expect(page.locator(".heard")).to_contain_text("return")
    call = await model.until(lambda: next((each for each in model.calls if "transcribed" in each.text), None))
    assert (len(call.images), call.text.count("These two"), call.text.count("transcribed")) == (2, 1, 1)

    await button(page, "Play").click()
    await expect(button(page, "Pause")).to_be_visible()
    player = await page.locator("audio").element_handle()
    call.answer(f"**Shipped**: see [the map](https://map.example/7). {MARKUP}")
    await expect(page.locator(".agent b")).to_have_text("Shipped")
    await expect(page.get_by_role("link", name="the map")).to_have_attribute("href", "https://map.example/7")
    await expect(page.locator(".agent").last).to_contain_text("<script>alert(2)</script>")
    assert await player.evaluate("player => player.isConnected && player.played.length"), "an update reset the player"
    style = await page.locator(".agent b").evaluate(
        "b => (({fontSize, letterSpacing, direction}) => [fontSize, letterSpacing, direction])(getComputedStyle(b))"
    )
    assert style == ["15px", "normal", "ltr"]

    await page.reload()
    await expect(page.locator(".message")).to_have_count(6)
    await assert_loaded(page.get_by_alt_text("dropped.png"))
    await page.get_by_alt_text("pasted.png").click()
    await assert_loaded(page.locator(".zoom img"))


async def test_typing_holds_the_answer_back(shop, page, model):
    await visit(page, shop.url)
    await write(page, "Cancel my order, please.")
    call = await model.next_call()
    async with page.expect_response(re.compile("/chat/typing")):
        await page.get_by_role("textbox").press_sequentially("No")
    call.answer("Which order?")
    await page.get_by_role("textbox").press_sequentially(", do not cancel it.", delay=100)
    await page.keyboard.press("Enter")
    (await model.next_call()).answer("It stays.")
    await expect(page.locator(".agent .text")).to_have_text([re.compile("Hello"), "It stays."])


async def test_a_slow_upload_shows_its_progress_and_holds_the_answer_back(shop, page, model):
    await visit(page, shop.url)
    await write(page, "What does this mean?")
    call = await model.next_call()
    await expect(page.locator(".you .note")).to_have_count(0)
    network = await page.context.new_cdp_session(page)
    slow = {"offline": False, "latency": 0, "downloadThroughput": -1, "uploadThroughput": 80_000}
    await network.send("Network.emulateNetworkConditions", slow)
    await give_file(page.get_by_role("log"), "drop", "error.txt", b"E-4417 ", times=80_000)
    await page.keyboard.press("Enter")
    await expect(page.locator(".you .note")).to_have_text(re.compile(r"Sending… [1-4]\d%"))
    call.answer("What does what mean?")
    (await model.next_call()).answer("The card was declined.")
    await expect(page.locator(".agent .text")).to_have_text([re.compile("Hello"), "The card was declined."])


async def test_nothing_is_lost_or_sent_twice_over_reloads_tabs_and_lost_connections(shop, page, model):
    model.script, server, second = echo, shop.server, await page.context.new_page()
    await visit(second, shop.url)
    await visit(page, shop.url)

    async def cut_response(route):
        if route.request.method == "POST":
            await route.fetch()
        await route.abort()

    await page.route("**/chat/messages", cut_response)
    await write(page, "This is the first.")
    await model.next_call()
    await expect(page.locator(".you .note")).to_have_text("No connection. Trying again…")
    await page.unroute_all(behavior="wait")
    await page.reload()
    await expect(second.locator(".agent").last).to_contain_text("This is the first.")

    await server.kill()
    await expect(page.get_by_role("status")).to_have_text("No connection. Trying again…")
    await give_file(page.get_by_role("log"), "drop", "order.png", PICTURE)
    await write(page, "This is the second.")
    await write(page, "This is the third.")
    await page.get_by_role("textbox").fill("A draft")
    await server.start()
    await page.reload()
    await second.reload()
    for tab in (page, second):
        await expect(tab.locator(".agent").last).to_contain_text("This is the third.")
        await expect(own(tab)).to_have_text([f"This is the {each}." for each in ("first", "second", "third")])
        await expect(tab.locator(".you .note")).to_have_count(0)
    await expect(page.get_by_role("textbox")).to_have_value("A draft")
    [session] = await listed(server)
    assert len((await conversation(server, session=session))["messages"]) == 3

    for number in range(60):
        await act(server, "replies", session, json={"text": f"Line {number}"})
    await expect(second.locator(".team")).to_have_count(60)
    await page.reload()
    for shown in (25, 50):
        await expect(page.locator(".team")).to_have_count(shown)
        await button(page, "Earlier messages").click()
    await expect(page.locator(".team .text")).to_have_text([f"Line {number}" for number in range(60)])


async def test_a_persons_files_and_buttons_by_keyboard_alone_and_on_a_phone(shop, page, model):
    model.script, server = echo, shop.server
    await page.goto(shop.url)
    await expect(button(page, "Open the chat")).to_have_attribute("aria-expanded", "false")
    await page.evaluate("addEventListener('keydown', ({key}) => key == '/' && alert('a shortcut of the page'))")
    for key in ("Tab", "Enter"):
        await page.keyboard.press(key)
    await page.keyboard.type("Is it open 24/7?\n")
    await expect(page.locator("[aria-live=polite]")).to_contain_text("AI assistant: You said")
    await page.keyboard.press("Escape")
    await expect(button(page, "Open the chat")).to_be_focused()

    [session] = await listed(server)
    await act(server, "replies", session, files={"file": ("hours.txt", b"Nine to five")})
    await act(server, "replies", session, json={"text": "Shall I *call*?", "buttons": ["Yes", "No"]})
    await expect(button(page, "Open the chat. Unread: 2")).to_be_visible()
    await page.set_viewport_size({"width": 360, "height": 700})
    await page.keyboard.press("Enter")
    dialog = page.get_by_role("dialog", name="Chat with us")
    await expect(page.get_by_role("status")).to_have_text("You are talking to a person")
    await dialog.evaluate("panel => Promise.all(panel.getAnimations().map(each => each.finished))")
    assert await dialog.bounding_box() == {"x": 0, "y": 0, "width": 360, "height": 700}
    assert not re.search(r"- (button|img|textbox):?$", await dialog.aria_snapshot(), re.MULTILINE), (
        "something has no name"
    )
    async with page.expect_download() as saving:
        await page.get_by_role("button", name="hours.txt").press("Enter")
    saved = await saving.value
    assert (saved.suggested_filename, (await saved.path()).read_bytes()) == ("hours.txt", b"Nine to five")
    await button(page, "No").press("Enter")
    await expect(button(page, "Yes")).to_have_count(0)
    await button(page, "Reply to this").nth(1).press("Enter")
    await page.keyboard.type("This is last year's.\n")
    await expect(page.locator(".you blockquote")).to_have_text("hours.txt")
    await conversation(server, lambda found: len(found["messages"]) == 5, session)
    await act(server, "hand-back", session)
    await expect(page.locator(".agent").last).to_contain_text(
        re.compile(r"Shall I.*No.*hours.txt.*last year", re.DOTALL)
    )


async def test_a_signed_in_customer_has_their_own_history_and_an_expired_token_loses_nothing(shop, page, model):
    model.script = echo
    await visit(page, f"{shop.url}?customer={signed('7', lasts=-120)}")
    await write(page, "Where is my parcel?")
    await expect(page.locator(".you").get_by_role("alert")).to_contain_text("Not sent. Reload the page")
    await page.goto(f"{shop.url}?customer={signed('8')}")
    await write(page, "This is someone else.")
    await expect(page.locator(".agent")).to_have_count(2)
    await page.evaluate("token => midrunChat.identify(token)", signed("7"))
    await expect(page.locator(".agent").last).to_contain_text("Where is my parcel?")
    await expect(own(page)).to_have_text(["Where is my parcel?"])
    await page.evaluate("midrunChat.identify()")
    await expect(own(page)).to_have_count(0)
    assert sorted(await listed(shop.server)) == ["customer-7", "customer-8"]


async def test_the_page_the_starters_demo_and_a_site_that_is_not_named(shop, page, model):
    model.script = echo
    await page.goto(f"{shop.chat_url}/chat?lang=de")
    await page.get_by_role("textbox", name="Nachricht").fill("Wo ist mein Paket?")
    await page.keyboard.press("Enter")
    await expect(page.locator(".agent").last).to_contain_text("You said")

    async with Shop() as other:
        demo = (ROOT / "midrun/starter/demo/index.html").read_text(encoding="utf-8")
        shop.html = other.html = demo.replace("http://127.0.0.1:8470", shop.chat_url)
        async with page.expect_console_message(lambda said: f'add "{other.url}" to website.origins' in said.text):
            await page.goto(other.url)
        await expect(page.get_by_text("The chat is not here yet")).to_be_visible()
    await visit(page, shop.url)
    await expect(page.get_by_text("The chat is not here yet")).to_be_hidden()
    await expect(page.get_by_role("textbox")).to_be_focused()


async def test_it_works_under_a_prefix_in_a_users_program_with_the_agents_pictures(page, tmp_path, monkeypatch):
    async def answer(run):
        return midrun.Reply(run.messages[-1].sender.context["plan"], files=[midrun.File(PICTURE, "label.png")])

    monkeypatch.chdir(tmp_path)
    async with Shop() as shop:
        bot = midrun.App(agent=answer, website={"origins": [shop.url], "secret": SECRET})
        async with mounted_at("/support", bot) as shop.chat_url:
            await visit(page, f"{shop.url}?customer={signed(plan='gold')}")
            await write(page, "Which plan am I on?")
            await expect(page.locator(".agent .text").last).to_have_text("gold")
            await expect(page.get_by_alt_text("label.png")).to_have_attribute("src", re.compile("blob:"))
            await assert_loaded(page.get_by_alt_text("label.png"))
            await page.goto(f"{shop.chat_url}/chat")
            await expect(page.get_by_role("textbox")).to_be_focused()
