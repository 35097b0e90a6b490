"""In a user's own program, whose logging midrun does not set up."""

import logging

import midrun
from tests.fakes.telegram import TOKEN


async def test_the_token_reaches_no_log_and_the_loggers_are_left_as_they_were(telegram, tmp_path, caplog, monkeypatch):
    async def answer(run):
        return run.messages[-1].text

    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.DEBUG)
    async with midrun.App(agent=answer, telegram={"token": TOKEN, "api_url": telegram.url, "allow": ["*"]}):
        telegram.write(document=telegram.file(b"Order 7", file_name="order.txt"), caption="Where is this?")
        await telegram.replies(1)
    assert "/file/bot700100" in caplog.text
    assert TOKEN.partition(":")[2] not in caplog.text
    assert logging.getLogger("httpx").filters == []
