"""Real Chromium. A page that throws, breaks its security policy, or asks another host fails its test."""

import re
import shutil

import pytest
from playwright.async_api import async_playwright, expect

from tests.fakes.server import PATIENCE

MARKUP = """</script></title>"'><img src=x class=injected onerror=alert(1)><script>alert(2)</script>{{7*7}}"""

_FLAGS = [
    "--disable-background-networking",
    "--use-fake-ui-for-media-stream",
    "--use-fake-device-for-media-stream",
    "--autoplay-policy=no-user-gesture-required",
]
_OWN = re.compile(r"file:|data:|blob:|http://127\.0\.0\.1:")

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture
def browser_flags():
    return []


@pytest.fixture
async def page(browser_flags):
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if chromium is None:
        pytest.skip("Chromium is not on PATH")
    problems = []
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=_FLAGS + browser_flags)
        context = await browser.new_context()
        context.set_default_timeout(PATIENCE * 1000)
        context.on("weberror", lambda error: problems.append(error.error))
        context.on("dialog", lambda dialog: problems.append(f"a script opened a dialog: {dialog.message}"))
        context.on("console", lambda said: "Content Security Policy" in said.text and problems.append(said.text))
        context.on("request", lambda request: _OWN.match(request.url) or problems.append(request.url))
        yield await context.new_page()
        await browser.close()
    assert problems == []


async def seconds_played(audio):
    """Starts a player, and returns its length once it is playing."""
    return await audio.evaluate("async player => { await player.play(); return player.duration }")


async def assert_loaded(image):
    await image.scroll_into_view_if_needed()
    assert await image.evaluate("async picture => { await picture.decode(); return picture.naturalWidth }") > 0


async def assert_fits_a_phone(page):
    await page.set_viewport_size({"width": 360, "height": 700})
    assert await page.evaluate("document.documentElement.scrollWidth") == 360
