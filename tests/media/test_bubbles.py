"""How the console shows what was taken from a file."""

import pytest
from playwright.async_api import expect

from tests.fakes.model import echo
from tests.media.helpers import CASES
from tests.pages.browser import assert_loaded, browser_flags, page

__all__ = ["browser_flags", "page"]

pytestmark = pytest.mark.browser


async def test_a_video_a_code_and_an_email(serve, page, model):
    model.script = echo
    server = await serve(telegram=None)
    await page.goto((await server.printed(r"Console.*: (\S+)"))[1])
    bubbles = page.locator(".customer .bubble")
    for count, name in enumerate(["chromium_screen.webm", "return_label.png", "order.eml"], 1):
        await page.locator("input[type=file]").set_input_files(CASES / name)
        await page.get_by_role("button", name="Send", exact=True).click()
        await expect(page.locator(".agent .bubble")).to_have_count(count, timeout=60_000)
    video, label, email = await bubbles.all()
    await expect(video).to_contain_text("It has no sound; still frames were taken at")
    await expect(video.locator("audio")).to_have_count(0)
    await expect(video.locator("img")).to_have_count(2)
    await expect(label.get_by_text("QR Code: https://shop.example/returns/RT-5521")).to_be_visible()
    await expect(email.locator(".extract")).to_contain_text("Заказ подтверждён")
    await assert_loaded(email.locator("img"))
