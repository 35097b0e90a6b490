"""The console in Chromium, against the real process."""

import asyncio
import html
import re
import zipfile

import pytest
from playwright.async_api import expect

from midrun.commands import operators
from tests.console.helpers import act, add_operator, button, conversation, is_idle, listed, settings_of, sign_in, write
from tests.fakes.model import echo
from tests.fakes.telegram import group, mention
from tests.pages.browser import MARKUP, assert_fits_a_phone
from tests.processes import API_TOKEN, MEDIA

pytestmark = pytest.mark.browser


async def test_signing_in_and_out_and_being_revoked(serve, page, capsys):
    server = await serve()
    await page.goto(f"{server.url}/docs")
    await page.get_by_label("Token").fill("wrong")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("alert")).to_contain_text("not known")
    await page.get_by_label("Token").fill(API_TOKEN)
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("heading", name="/v1/sessions/{session}/take-over")).to_be_visible()
    paths = (await server.http.get("/openapi.json")).json()["paths"]
    await expect(page.locator("section")).to_have_count(sum(map(len, paths.values())))
    assert await page.evaluate("document.cookie") == ""
    await button(page, "Sign out").click()
    await expect(page.get_by_label("Token")).to_be_visible()

    await sign_in(page, server, token=await add_operator(server, capsys))
    await expect(page.locator(".rail bdi")).to_have_text("Operator")
    await operators.revoke(settings_of(server), "Operator")
    await server.send("Hello")
    await expect(page.get_by_label("Token")).to_be_visible()


async def test_the_inbox_is_live_and_a_spoken_word_finds_a_conversation(serve, page, model):
    model.script = lambda call: call.fail(400) if call.last == "Help" else call.answer("Noted.")
    server = await serve()
    await sign_in(page, server)
    await server.send("Help", session="waiting")
    await server.replies(session="waiting")
    await server.send(file=MEDIA / "delivery-ru.ogg", session="spoken")
    await server.replies(session="spoken")
    await act(server, "take-over", "spoken")
    for number in range(80):
        await server.send(f"More {number}", session="spoken")
    await server.send("Hello", session="typed")
    titles = page.locator(".row .title")
    await expect(titles).to_have_text(["waiting", "spoken", "typed"])
    await expect(page).to_have_title(re.compile(r"\(2\) Inbox"))

    await page.keyboard.press("/")
    await page.keyboard.type("доставки")
    await expect(titles).to_have_text(["spoken"])
    await expect(page.locator(".row mark")).to_have_text("доставка")
    await page.keyboard.press("Escape")
    await page.keyboard.press("j")
    await page.wait_for_function("[...CSS.highlights.get('match') ?? []].join() === 'доставка'")
    await expect(page.locator(".found .transcript")).to_be_in_viewport()
    await page.get_by_role("link", name="Latest messages").click()
    await expect(page.get_by_role("log").get_by_text("More 79")).to_be_in_viewport()
    await page.get_by_role("link", name="Earlier messages").click()
    await expect(page.locator(".message.customer")).to_have_count(31)


async def test_each_message_shows_its_fate_and_the_run_its_discarded_draft(serve, page, telegram, model):
    download = asyncio.Event()
    telegram.before["download"] = lambda _: download.wait()
    server = await serve()
    telegram.write(text="Hello")
    (await model.next_call()).call_tools(("hand_to_person", {"summary": "Says hello."}))
    call = await model.next_call()
    await sign_in(page, server, "/conversations/1")
    await page.locator(".run summary").click()
    telegram.write(voice=telegram.file(b"OggS, and then no sound at all", duration=1))
    await expect(page.locator(".customer .fate")).to_have_text(["Started a run", "Being transcribed"])
    model.script = lambda call: call.answer("I could not hear that.")
    async with server.http.stream("GET", "/events?conversation=1") as events:
        changes = (line async for line in events.aiter_lines() if line == "data: thread")
        await anext(changes)
        call.answer("A stale draft")
        await anext(changes)  # The run has tried to finish.
    download.set()
    await expect(page.locator(".agent .bubble")).to_have_text(["I could not hear that."])
    await expect(page.locator(".customer .failure")).to_contain_text("Failed:")
    await expect(page.locator(".run summary")).to_contain_text(
        "1 tool call 1 taken mid-run 1 draft discarded 45 tokens"
    )
    await expect(page.locator(".timeline svg.discarded")).to_be_visible()  # The run has stayed open.
    await expect(page.locator(".run dl")).to_contain_text('hand_to_person(summary="Says hello.")')
    await expect(page.get_by_text("A stale draft")).to_have_count(0)


async def test_taking_over_in_mid_run_replying_and_handing_back(serve, page, telegram, model):
    server = await serve()
    telegram.write(text="My teapot is cracked")
    call = await model.next_call()
    await sign_in(page, server)
    await page.locator(".row").click()
    await button(page, "Take over").click()
    await expect(page.get_by_text("You have this conversation")).to_be_visible()
    call.answer("A draft that must not escape")
    await expect(page.get_by_text("Run stopped by takeover")).to_be_visible()

    await page.keyboard.press("r")
    await expect(page.locator("#reply textarea")).to_be_focused()
    await page.locator("input[type=file]").set_input_files(MEDIA / "order-1042.png")
    await write(page, "We will send a *new* one.")
    assert await telegram.replies(2) == ["We will send a *new* one.", None]
    assert telegram.sent[1]["photo"] == {"name": "order-1042.png", "data": (MEDIA / "order-1042.png").read_bytes()}
    await expect(page.locator(".message.team .fate")).to_have_text("Delivered")

    await page.locator("#reply textarea").fill("An unsent draft")
    telegram.write(text="When will it come?")
    await expect(page.locator(".customer .fate").last).to_have_text("Waiting for a person")
    await page.reload()
    await expect(page.locator("#reply textarea")).to_have_value("An unsent draft")
    assert len(model.calls) == 1
    await button(page, "Hand back").click()
    call = await model.next_call()
    assert "We will send a *new* one." in call.text and call.last == "User1: When will it come?"
    call.answer("On Friday.")
    await expect(page.locator(".agent .bubble")).to_have_text(["On Friday."])
    assert await telegram.replies(3) == ["We will send a *new* one.", None, "On Friday."]


async def test_retrying_downloading_and_erasing_on_a_phone(serve, page, telegram, model):
    model.script = echo
    server = await serve(http={"max_upload_mb": 1})
    telegram.blocked.add(1)
    telegram.write(text="Hello")
    await sign_in(page, server)
    await assert_fits_a_phone(page)
    await page.locator(".row", has_text="Not delivered").click()
    await expect(page.locator(".agent .fate")).to_contain_text("blocked by the user")
    telegram.blocked.clear()
    await button(page, "Retry").click()
    assert await telegram.replies(1) == ["You said: User1: Hello"]
    await expect(page.locator(".agent .fate")).to_have_text("Delivered")

    large = {"name": "large.bin", "mimeType": "application/octet-stream", "buffer": bytes(1_200_000)}
    await page.locator("#reply textarea").fill("With a large file")
    await page.locator("input[type=file]").set_input_files(large)
    await expect(page.get_by_role("alert")).to_contain_text("too large")
    await expect(page.locator("#reply textarea")).to_have_value("With a large file")

    await page.get_by_label("More").click()
    async with page.expect_download() as started:
        await page.get_by_text("Download as a recording").click()
    assert b"Hello" in zipfile.ZipFile(await (await started.value).path()).read("conversation.jsonl")
    await page.get_by_label("More").click()
    await button(page, "Erase").click()
    await page.get_by_role("dialog").get_by_role("button", name="Erase").click()
    await expect(page.get_by_text("No conversations yet")).to_be_visible()
    assert await listed(server) == []


async def test_markup_in_every_field_that_a_customer_controls_stays_text(serve, page, telegram, model):
    def repeat_it(call):
        if call.messages[-1]["role"] == "tool":
            call.answer(f"{MARKUP} ![x](/healthz) [go](javascript:alert(3)) [go](/sign-in)")
        else:
            call.call_tools(("hand_to_person", {"summary": MARKUP}), ("unknown", MARKUP))

    model.script = repeat_it
    server = await serve()
    await sign_in(page, server)
    await server.send(MARKUP, session=MARKUP, id=MARKUP, language=MARKUP, reply_to=MARKUP, **{"from": MARKUP})
    await expect(page.locator(".row .title")).to_have_text([MARKUP])

    author = {"from": {"id": 1, "is_bot": False, "first_name": MARKUP}, "chat": group(-5, title=MARKUP)}
    first = telegram.write(**mention(MARKUP), **author)
    origin = {"type": "hidden_user", "date": 1, "sender_user_name": MARKUP}
    uploads = {
        f"{MARKUP}\r\nSet-Cookie: a=b\u202e.html": f"<html><body>{html.escape(MARKUP)}{MARKUP}",
        "drawing.svg": '<svg xmlns="http://www.w3.org/2000/svg" onload="alert(4)"/>',
        MARKUP: "\0\1\2",
    }
    for name, content in uploads.items():
        document = telegram.file(content.encode(), file_name=name, mime_type="text/html")
        about = {"forward_origin": origin, "reply_to_message": first}
        telegram.write(document=document, **mention(MARKUP, "caption"), **author, **about)
    await conversation(server, lambda found: len(found["messages"]) == 4 and is_idle(found), "-5")

    injected = page.locator(".injected, body script, .prose :is(a, img)")
    await page.get_by_role("searchbox").fill(MARKUP)
    await expect(page.locator(".tabs [aria-current]")).to_have_count(0)
    await expect(page.locator(".row .title")).to_have_text([MARKUP] * 2)
    await expect(injected).to_have_count(0)
    for number in (1, 2):
        await page.locator(f'.row[data-key="{number}"]').click()
        await page.wait_for_url(re.compile(f"/conversations/{number}"))
        for place in ("h1", ".banner", ".customer .byline", ".customer .text", ".agent .prose", ".run dl"):
            await expect(page.locator(place).first).to_contain_text("<script>alert(2)</script>{{7*7}}")
        await expect(page.get_by_role("searchbox")).to_have_value(MARKUP)
        await expect(injected).to_have_count(0)
    for place in ("blockquote", ".byline:has-text('Forwarded from')", ".file", ".extract"):
        await expect(page.locator(place).first).to_contain_text(MARKUP)
    await assert_fits_a_phone(page)

    links = await page.locator(".file a").evaluate_all("links => links.map(link => link.href)")
    assert len(links) == len(uploads)
    for link in links:
        async with page.expect_download() as started:
            await page.evaluate("link => { location = link }", link)
        assert not set("/<\n\u202e") & set((await started.value).suggested_filename)
        headers = (await server.http.get(link)).headers
        assert headers["content-type"] == "application/octet-stream" and "set-cookie" not in headers
        assert "sandbox" in headers["content-security-policy"]
