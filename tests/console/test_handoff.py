"""Passing a conversation to a person and back, through the HTTP API of the real process."""

import asyncio
import signal

import pytest

from tests.console.helpers import act, conversation, is_idle, listed
from tests.fakes.model import echo
from tests.processes import MEDIA
from tests.serve.helpers import stored

TEAM_CHAT = 900

SLOW_TOOL = """
import asyncio, httpx, midrun

@midrun.tool
async def refund() -> str:
    "Refund the order."
    async with httpx.AsyncClient(timeout=None) as client:
        await client.post("{url}/bot{token}/getWebhookInfo")
    return "Refunded."
"""


async def ask_for_person(model, summary="Wants a refund."):
    (await model.next_call()).call_tools(("hand_to_person", {"summary": summary}))
    (await model.next_call()).answer("A person will follow up.")


async def test_the_tool_flags_with_a_summary_and_does_not_silence_the_bot(serve, model):
    server = await serve()
    await server.send("I want a person")
    await ask_for_person(model)
    assert (await conversation(server, is_idle))["waiting"]["reason"] == "Wants a refund."
    model.script = echo
    await server.send("Meanwhile, when do you open?")
    assert (await server.replies(2))[1] == "You said: Meanwhile, when do you open?"
    await server.send("Newer", session="other")
    assert await listed(server) == ["chat", "other"]

    assert (await act(server, "hand-back"))["waiting"] is None
    assert await listed(server) == ["other", "chat"]


async def test_a_failed_run_flags(serve, model):
    model.script = lambda call: call.answer("")
    server = await serve()
    await server.send("Hello")
    assert "could not answer" in (await conversation(server, is_idle))["waiting"]["reason"]


async def test_the_built_in_responder_flags(serve):
    server = await serve(model=None)
    await server.send("Where is my parcel?")
    assert "No language model" in (await conversation(server, is_idle))["waiting"]["reason"]


async def test_a_held_conversation_is_read_and_stored_and_the_agent_answers_only_what_is_left(serve, model):
    server = await serve()
    await server.send("First question")
    call = await model.next_call()
    assert (await act(server, "take-over", params={"operator": "Operator"}))["held_by"] == "Operator"
    await call.cancelled.wait()
    await server.send(file=MEDIA / "returns.ogg")
    held = await conversation(server, is_idle)
    assert "return" in held["messages"][1]["file"]["text"]
    assert [run["status"] for run in held["runs"]] == ["taken_over"]

    await act(server, "replies", json={"text": "You have 30 days."})
    await act(server, "hand-back")
    assert is_idle(await conversation(server))  # The person has answered all of it.
    await act(server, "take-over")
    await server.send("And the delivery?")
    assert (await conversation(server))["waiting"]
    assert len(model.calls) == 1

    await act(server, "hand-back")
    call = await model.next_call()
    assert [message["role"] for message in call.messages[1:]] == ["user", "assistant", "user"]
    assert "You have 30 days." in call.messages[2]["content"]
    assert call.last == "And the delivery?"
    call.answer("It is free.")
    assert await server.replies(2) == ["You have 30 days.", "It is free."]


@pytest.mark.both_databases
async def test_a_reply_not_yet_begun_stays_unsent_and_is_made_again_after_handing_back(serve, telegram, model):
    go_on = asyncio.Event()
    telegram.after["sendMessage"] = lambda _: go_on.wait()
    server = await serve()
    telegram.write(text="One")
    (await model.next_call()).answer("a" * 4000 + "\n" + "b" * 4000)
    await telegram.replies(1)
    telegram.write(text="Two")
    (await model.next_call()).answer("Never sent")
    await conversation(server, lambda found: len(found["replies"]) == 2, "1")
    await act(server, "take-over", "1")
    go_on.set()
    await act(server, "hand-back", "1")
    call = await model.next_call()
    assert call.last == "User1: Two" and "Never sent" not in call.text
    call.answer("Again")
    assert [text[:3] for text in await telegram.replies(3)] == ["aaa", "bbb", "Aga"]


async def test_taking_over_lets_a_tool_with_side_effects_finish(tmp_path, serve, telegram, model):
    (tmp_path / "tools.py").write_text(SLOW_TOOL.format(url=telegram.url, token=telegram.token))
    started, go_on = asyncio.Event(), asyncio.Event()
    telegram.before["getWebhookInfo"] = lambda _: started.set() or go_on.wait()
    server = await serve(agents={"default": {"tools": ["tools.py"]}})
    await server.send("Refund me")
    (await model.next_call()).call_tools(("refund", {}))
    await started.wait()
    await act(server, "replies", json={"text": "I am on it."})
    await act(server, "hand-back")
    go_on.set()
    [run] = (await conversation(server, is_idle))["runs"]
    assert (run["status"], run["tool_calls"][0]["result"]) == ("taken_over", "Refunded.")
    assert await server.replies() == ["I am on it."]
    assert len(model.calls) == 1


async def test_an_operators_file_goes_out_once_and_enters_history(serve, model):
    server = await serve()
    await server.send("The form, please")
    await model.next_call()
    for _ in range(2):
        await act(server, "replies", data={"id": "form"}, files={"file": ("form.txt", b"Form RT-7")})
    [reply] = (await server.http.get("/v1/sessions/chat/replies")).json()["replies"]
    assert (reply["kind"], reply["from"], reply["file"]["name"]) == ("operator", "Admin", "form.txt")
    assert (await server.http.get(reply["file"]["url"])).content == b"Form RT-7"
    await act(server, "hand-back")
    await server.send("Which form was that?")
    assert "Form RT-7" in (await model.next_call()).text


async def test_the_team_chat_is_told_and_reminded_until_a_person_replies(serve, telegram, model):
    server = await serve(telegram={"alert_chat": TEAM_CHAT, "remind_minutes": 0.01})
    await server.send("A test", mode="test")
    await ask_for_person(model, "Only a test.")
    await server.replies(mode="test")
    await server.send("I want a person", **{"from": "Customer"})
    await ask_for_person(model)
    told, reminded, *_ = await telegram.replies(2, TEAM_CHAT)
    assert told == "Customer (chat) is waiting for a person: Wants a refund."
    assert reminded.startswith("Customer (chat) has been waiting for")
    assert await listed(server) == ["chat"]

    await act(server, "replies", json={"text": "Here I am."})
    await server.send("Me too", session="later")
    await ask_for_person(model)
    await telegram.until(lambda: sum(text.startswith("later") for text in telegram.texts(TEAM_CHAT)) >= 2)
    texts = telegram.texts(TEAM_CHAT)
    since_reply = texts[texts.index("later is waiting for a person: Wants a refund.") :]
    assert all(text.startswith("later") for text in since_reply)

    await server.send("Are you still there?", **{"from": "Customer"})
    await telegram.until(lambda: any("waits for Admin" in text for text in telegram.texts(TEAM_CHAT)))


async def test_an_alert_is_not_repeated_after_a_restart_and_is_erased_with_its_conversation(serve, telegram, model):
    model.script = lambda call: call.answer("")
    server = await serve(telegram={"alert_chat": TEAM_CHAT})
    await server.send("Hello", session="first")
    await telegram.replies(1, TEAM_CHAT)
    await server.kill(signal.SIGTERM)
    await server.start()
    await server.send("Hello", session="second")
    assert [text.split()[0] for text in await telegram.replies(2, TEAM_CHAT)] == ["first", "second"]

    assert [reply["kind"] for reply in (await conversation(server, session="first"))["replies"]] == ["notice"]
    await server.http.delete("/v1/sessions/first")
    kept = "".join(body for (body,) in stored(server.folder, "SELECT body FROM outbox"))
    assert "second is waiting" in kept and "first is waiting" not in kept
