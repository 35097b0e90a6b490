"""Approvals, drafts, and all that a bubble can hold."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from midrun.agent.session import router
from midrun.memory import sessions
from midrun.memory.values import Item, Press
from midrun.pages.render import _markdown
from tests.console.desk import words_in
from tests.fakes.model import echo
from tests.rig import KEY

TOOLS = [str(Path(__file__).with_name("approving_tools.py"))]


def refunding(call):
    if call.messages[-1]["role"] == "user" and "Refund" in call.last:
        return call.call_tools(("refund", {"order": "1042", "amount": 39.9}))
    return call.answer("Noted.")


@pytest.mark.both_databases
async def test_an_approval_shows_its_arguments_is_decided_once_and_keeps_who_decided(desk, model):
    model.script = refunding
    await desk.start(tools=TOOLS)
    day, night = await desk.hire("Day"), await desk.hire("Night")
    for chat in ("chat", "other"):
        await desk.write("Refund it", chat)
        await desk.settle(chat)
    assert await desk.rig.db.read(sessions.expired, 1e18, 10) == []
    first, second = (await day.http.get("/v1/approvals")).json()["approvals"]
    assert (first["session"], first["tool"], first["arguments"]) == (
        "chat",
        "refund",
        {"order": "1042", "amount": 39.9},
    )
    assert ["Needs approval" in row for row in await day.rows(queue="approvals")] == [True, True]
    assert "refund Waiting for approval amount 39.9 order 1042 For Customer" in words_in(await day.thread())

    assert (await day.http.post(f"/v1/approvals/{first['id']}/approve")).json()["decided_by"] == "Day"
    late = await night.http.post(f"/v1/approvals/{first['id']}/reject")
    assert (late.status_code, late.json()["detail"]) == (409, "It is approved already, by Day.")
    assert (await night.http.post(f"/v1/approvals/{second['id']}/reject")).json()["state"] == "rejected"
    assert (await night.http.post("/v1/approvals/99/reject")).status_code == 404
    await desk.settle()
    shown = words_in(await night.thread())
    assert "Decided by Day" in shown and "refund was approved by Day." in shown and shown.count("Refunded.") == 1
    assert await day.rows(queue="approvals") == []


async def test_bubbles_show_files_buttons_presses_notifications_and_what_is_vouched_for(desk, model):
    admin = await desk.start(tools=TOOLS)
    await desk.write("My label?", context={"plan": "Gold", "api_key": "hidden"})
    (await model.next_call()).call_tools(("label", {"order": "1042"}))
    call = await model.next_call()
    link = re.search("file:[0-9a-f]+", call.results[0])[0]
    call.answer(f"Shall I print it?\n[label.png]({link}) [Print](button) [Later](button)")
    [reply] = (await desk.rig.idle()).replies
    await desk.settle()
    model.script = echo
    await desk.write("", press=Press(reply.id, 1))
    await desk.settle()
    await desk.rig.db.write(router.notify, KEY, Item("shipped", "chat", "It has shipped.", role="team", notifies=True))

    page = await admin.thread()
    shown = words_in(page)
    assert "My label? Vouched for plan Gold" in shown and shown.count("plan Gold") == 2 and "hidden" not in shown
    assert "Shall I print it? label.png Print Later" in shown
    assert "Pressed a button Shall I print it? Later" in shown
    assert shown.count("It has shipped.") == 1 and "Notification It has shipped." in shown
    picture = f"/v1/files/{reply.body.files[0].identity}/picture"
    assert page.count(f'<img src="{picture}"') == 2  # The tool's, and the answer's.
    assert (await admin.http.get(picture)).headers["content-type"] == "image/png"


async def test_a_result_that_test_mode_made_up_is_marked(desk, model):
    model.script = lambda call: call.answer("Done.") if call.results else call.call_tools(("cancel", {"order": "7"}))
    admin = await desk.start()
    await desk.rig.send("Cancel it", key := replace(KEY, mode="test"))
    await desk.rig.idle(key)
    assert "the result is made up Cancelled, in a test." in words_in(await admin.page("/conversations/1"))


def test_a_list_keeps_its_numbers():
    assert _markdown().render("1042. a\n3. b\n\n- c").split() == (
        [
            "<ol",
            'start="1042">',
            "<li",
            'value="1042">a</li>',
            "<li",
            'value="3">b</li>',
            "</ol>",
            "<ul>",
            "<li>c</li>",
            "</ul>",
        ]
    )


async def test_a_draft_can_look_things_up_but_does_and_stores_nothing(desk, model):
    def script(call):
        if call.results:
            return call.answer("It arrives on Friday. [Thanks](button)")
        return call.call_tools(
            ("lookup", {"order": "7"}), ("cancel", {"order": "7"}), ("hand_to_person", {"summary": "x"})
        )

    admin = await desk.start()
    desk.rig.on_tool = lambda use: use.finish(f"Friday, for {use.caller.sender_name}")
    await desk.write("Hello")
    await model.next_call()
    await admin.do("take-over")
    await desk.write("Where is order 7?")
    await desk.settle()
    before, model.script = await admin.look(), script
    assert await admin.do("draft") == {"text": "It arrives on Friday."}
    assert model.calls[-1].tool_names == ["lookup"] and "Where is order 7?" in model.calls[-1].text
    assert model.calls[-1].results[0] == "Friday, for Customer"
    assert [use.name for use in desk.rig.tools_used] == ["lookup"] and await admin.look() == before

    model.script = lambda call: call.fail(429, "Slow down.")
    refused = await admin.attempt("draft")
    assert refused.status_code == 409 and "429" in refused.json()["detail"]
