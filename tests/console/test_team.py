"""Roles, notes, saved replies, transcripts, the overview, and the console inside another application."""

import re
import time
from dataclasses import replace

import httpx
import pytest
from fastapi import FastAPI

from midrun.common.breaker import Down
from midrun.memory import outages, tallies
from midrun.memory.values import Attachment, Content
from midrun.pages import overview
from tests.console.desk import words_in
from tests.fakes.model import echo
from tests.processes import API_TOKEN, MEDIA, midrun
from tests.rig import KEY

AS_BROWSER = {"Accept": "text/html"}


async def test_erasing_and_managing_operators_are_for_admins(desk, model):
    model.script = echo
    admin = await desk.start()
    # As the migration leaves an operator from before there were roles.
    await desk.rig.db.write(lambda tx: tx.execute("INSERT INTO operators (name, token_hash) VALUES ('Old', '')"))
    assert (await admin.http.get("/v1/operators")).json() == {"operators": [{"name": "Old", "role": "eraser"}]}
    for role, erasing, managing in [("operator", 403, 403), ("eraser", 204, 403), ("admin", 204, 204)]:
        person = await desk.hire(f"An {role}", role)
        await desk.write("Hello", role)
        await desk.settle(role)
        assert ("data-erase" in await person.thread(role)) == (erasing == 204)
        assert (await person.http.delete(f"/v1/sessions/{role}")).status_code == erasing
        assert (await person.http.post("/v1/operators?name=New")).status_code == (201 if managing == 204 else 403)
        assert (await person.http.patch("/v1/operators?name=Old&role=admin")).status_code == managing
        assert (await person.http.delete("/v1/operators?name=Old")).status_code == managing
    await admin.http.patch("/v1/operators?name=An admin&role=operator")
    assert (await person.http.delete("/v1/sessions/operator")).status_code == 403
    assert "already" in (await admin.http.post("/v1/operators?name=New")).json()["detail"]


async def test_operators_add_in_the_wrong_folder_is_an_error(tmp_path):
    wrong = await midrun(tmp_path, "operators", "add", "Day")
    assert (wrong.status, wrong.out, list(tmp_path.iterdir())) == (2, "", [])
    assert "no midrun.toml and no store" in wrong.err


@pytest.mark.both_databases
async def test_a_note_reaches_neither_customer_nor_model_and_erasing_leaves_nothing(
    desk, model, tmp_path, database_url
):
    model.script = lambda call: call.answer("Quokka")
    admin = await desk.start()
    await desk.write("Hello", name="Wombat")
    await desk.settle()
    for _ in range(2):
        await admin.http.post("/v1/sessions/chat/notes", json={"text": "Numbat", "id": "once"})
    await admin.http.post("/conversations/1/visit?doing=viewing")
    await desk.write("Again", name="Wombat")
    await desk.settle()
    found = await admin.look()
    assert [note["text"] for note in found["notes"]] == ["Numbat"] and found["held_by"] is None
    assert "Numbat" not in str(found["replies"]) + model.calls[-1].text
    assert "Private note Numbat" in words_in(await admin.thread())

    await admin.http.delete("/v1/sessions/chat")
    tables = ("notes", "visits", "names", "search", "outbox_search", "notes_search")
    assert await desk.rig.db.read(lambda tx: [tx.execute(f"SELECT * FROM {each}") for each in tables]) == [[]] * 6
    kept = b"".join(path.read_bytes() for path in tmp_path.glob(".midrun/midrun.db*")).lower()
    assert not any(word in kept for word in (b"quokka", b"wombat", b"numbat"))
    assert (await admin.http.post("/conversations/1/visit?doing=viewing")).status_code == 404


async def test_saved_replies_are_kept_replaced_and_removed(desk):
    http = (await desk.start()).http
    for name, text in [("refund", "Old"), ("refund", "Hello {name}"), ("возврат", "Да")]:
        assert (await http.put("/v1/saved-replies", json={"name": name, "text": text})).status_code == 204
    assert (await http.put("/v1/saved-replies", json={"name": "two words", "text": "x"})).status_code == 422
    assert [(await http.delete("/v1/saved-replies?name=возврат")).status_code for _ in range(2)] == [204, 404]
    assert (await http.get("/v1/saved-replies")).json() == {
        "saved_replies": [{"name": "refund", "text": "Hello {name}"}]
    }


async def test_a_corrected_transcript_is_what_search_and_the_model_get(desk, model):
    model.script = lambda call: call.answer("Noted.")
    admin = await desk.start()
    hear = await desk.rig.send_voice()
    correction = {"url": "/v1/sessions/chat/messages/1/transcript", "json": {"text": "Order 1057"}}
    assert (await admin.http.put(**correction)).status_code == 404
    hear("Order 1075")
    await desk.settle()
    assert (await admin.http.put(**correction)).status_code == 204
    assert (await admin.listed(q="1057"), await admin.listed(q="1075")) == (["chat"], [])
    assert "Corrected by Admin" in words_in(await admin.thread())
    await desk.write("Well?")
    await desk.settle()
    assert "1057" in model.calls[-1].text and "1075" not in model.calls[-1].text


@pytest.mark.both_databases
async def test_the_overview_counts_what_happened_and_outlives_erasing(desk, model, monkeypatch):
    def answer(call):
        if "person" in call.last and not call.results:
            return call.call_tools(("hand_to_person", {"summary": "Wants a person."}))
        return call.answer("" if "fail" in call.text else "Noted.")

    monkeypatch.setattr(tallies, "FOLD_EVERY", 7)
    model.script = answer
    admin = await desk.start()
    for chat in ("fine", "fine", "also fine", "person", "fail", "stepped in"):
        await desk.write(chat, chat)
        await desk.settle(chat)
    await desk.rig.send_voice()
    desk.rig.notes["note-0"].set_result(Content("voice", error="it is broken"))
    await desk.settle()
    await desk.rig.send("A test", replace(KEY, mode="test"))
    for chat in ("person", "fail", "stepped in"):
        await admin.do("replies", chat, "Here I am.")
    await admin.http.delete("/v1/sessions/person")

    counted = await desk.rig.db.read(overview.overview, overview.last_days(2), None)
    whole = counted.whole
    assert sum(day.alone for day in counted.days.values()) == counted.channels["rig"].alone
    assert (
        whole.conversations,
        whole.alone,
        whole.events["first_answer"].total(),
        whole.events["waiting"].total(),
    ) == (6, 2, 6, 2)
    assert dict(whole.reasons) == {
        "The agent asked for a person": 1,
        "The agent could not answer": 1,
        "A file could not be read": 1,
        "A person stepped in": 1,
    }
    assert whole.total("tokens") == 15 * sum("A test" not in call.text for call in model.calls)
    page = words_in(await admin.page("/overview"))
    assert "Conversations 6 Agent alone 33%" in page and "Waiting now 1" in page
    assert "Conversations 0" in words_in(await admin.page("/overview", channel="http", days=90))


@pytest.mark.both_databases
async def test_the_overview_tells_medians_and_how_long_a_dependency_was_down(desk):
    admin = await desk.start()

    def record(tx):
        for seconds in (1, 2, 30, 400, 9000):
            tallies.add_duration(tx, "rig", "waiting", time.time() - seconds)
        for process, seconds in {"one": 600, "other": 300}.items():
            outages.report(tx, process, [Down("speech", time.time() - seconds, "503")])
            outages.report(tx, process, [])

    await desk.rig.db.write(record)
    page = words_in(await admin.page("/overview"))
    assert re.search(r"Wait for a person 30\.\d s", page)
    assert "speech Up Was down for 10 min" in page and "database Up No outage recorded" in page


async def test_a_bad_address_is_a_page_for_a_browser_and_json_for_others(desk):
    http = (await desk.start()).http
    for path, status, words in [
        ("/nowhere", 404, "There is no such page"),
        ("/conversations/abc", 422, "number: Input should be a valid integer"),
        ("/?queue=other", 422, "That address is not right"),
        ("/conversations/7/recording", 404, "It may have been erased"),
        ("/playground?agent=nobody", 404, "There is no agent named"),
    ]:
        response = await http.get(path, headers=AS_BROWSER)
        assert (response.status_code, words in words_in(response.text)) == (status, True), path
        assert "Go to the inbox" in response.text and "detail" in (await http.get(path)).json()
    reference = words_in((await http.get("/docs")).text)
    assert "http-token" in reference and "http://desk/v1/messages" in reference


async def test_a_file_without_a_name_is_saved_as_what_it_is(desk, model):
    model.script = echo
    admin = await desk.start()
    await desk.write("", file=Attachment(await desk.rig.pipeline.reader.store(MEDIA / "order-1042.png")))
    await desk.settle()
    [link] = re.findall(r'href="([^"]+)" download><bdi>', await admin.thread())
    assert 'filename="image.png"' in (await admin.http.get(link)).headers["content-disposition"]


async def test_the_console_works_under_a_prefix_in_another_application(desk, model):
    model.script = echo
    await desk.start()
    await desk.rig.send_file(MEDIA / "order-1042.png")
    await desk.settle()
    (host := FastAPI()).mount("/help/desk", desk.app)
    browser = httpx.AsyncClient(transport=httpx.ASGITransport(host), base_url="http://shop", headers=AS_BROWSER)
    form = await browser.get("/help/desk/conversations/1?queue=mine", follow_redirects=True)
    signed_in = await browser.post(re.search('action="(.*?)"', form.text)[1], data={"token": API_TOKEN})
    assert signed_in.headers["location"] == "/help/desk/conversations/1?queue=mine"
    assert "Path=/help/desk;" in signed_in.headers["set-cookie"]

    for path in ("", "conversations/1", "overview", "team", "docs", "nowhere"):
        page = (await browser.get(f"/help/desk/{path}")).text
        for kind, link in set(re.findall(r'(href|src|action|data-post|data-path|data-erase)="(/.*?)"', page)):
            assert link.startswith("/help/desk/"), (path, link)
            if kind in ("href", "src") and "playground" not in link:
                assert (await browser.get(link.replace("&amp;", "&"))).status_code == 200, link
    assert (await browser.post("/help/desk/sign-out")).headers["location"] == "/help/desk/sign-in"
