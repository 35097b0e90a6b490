"""What is Slack's own, against the real `midrun serve`. The contract suite has the rest."""

import asyncio

import pytest

from midrun.intake.channels.slack.settings import SlackSettings
from tests.console.helpers import act, conversation, is_idle, listed
from tests.fakes.model import echo
from tests.fakes.slack import ME, FakeSlack, buttons_of
from tests.processes import MEDIA

PICTURE = (MEDIA / "order-1042.png").read_bytes()


@pytest.fixture
async def slack():
    async with FakeSlack() as fake:
        yield fake
    assert fake.violations == []


async def call_with(model, words):
    while words not in (call := await model.next_call()).text:
        pass
    return call


async def test_a_mention_opens_a_thread_which_is_one_session(serve, slack, model):
    server = await serve(slack=slack.settings() | {"allow": ["U1", "U2"]})
    chatter = await slack.write(1, "Lunch, anyone?", "C1")
    await slack.write(2, "I am in.", "C1", thread_ts=chatter["ts"])
    asked = await slack.write(1, f"<@{ME}> Where is order 1?", "C1")
    await call_with(model, "User1: Where is order 1?")
    await slack.until(lambda: slack.calls("assistant.threads.setStatus"))
    await slack.write(3, "A stranger chimes in.", "C1", thread_ts=asked["ts"])
    await slack.deliver(slack.edit(asked, f"<@{ME}> Where is order 2?"))
    call = await call_with(model, "order 2")
    assert "[Edit" in call.last and "stranger" not in call.text
    call.answer("It has **shipped**, <!channel>.")
    assert await slack.replies(1, "C1") == ["It has *shipped*, &lt;!channel&gt;."]
    assert slack.sent[0]["thread_ts"] == asked["ts"]
    await slack.until(lambda: slack.calls("assistant.threads.setStatus")[-1]["status"] == "")

    await slack.write(2, "<@U1> did you order it?", "C1", thread_ts=asked["ts"])
    files = [
        slack.file(PICTURE, "a.png"),
        {"id": slack.file(b"Invoice 77", "b.txt")["id"], "file_access": "check_file_info"},
    ]
    await slack.write(2, "Are these right?", "C1", thread_ts=asked["ts"], files=files)
    call = await call_with(model, "Invoice 77")
    assert "[Said to others in the group]\nUser2: @User1 did you order it?" in call.text and len(call.images) == 1
    call.answer("They are.")
    await slack.replies(2, "C1")
    session = f"C1:{asked['ts']}"
    assert await listed(server) == [session]
    await act(server, "replies", session, json={"text": "Shall I *close* it?", "buttons": ["Yes", "No"]})
    await slack.replies(3, "C1")
    await slack.press(slack.sent[-1], "Yes", user=2)
    [update] = await slack.until(lambda: slack.calls("chat.update"))
    assert [block["type"] for block in update["blocks"]] == ["section", "context"]
    await slack.deliver(slack.delete(asked))
    found = await conversation(server, is_idle, session)
    assert {"Yes", "[This message was deleted]"} <= {message["text"] for message in found["messages"]}
    await slack.write(3, "May I ask?")
    assert "U3" in (await slack.replies(1, "D3"))[0]


@pytest.mark.both_databases
async def test_what_was_written_during_downtime_is_fetched_once_and_before_what_is_new(serve, slack, model):
    slack.message(9, "This is from before midrun was set up.")
    model.script = echo
    server = await serve(slack=slack.settings())
    known = await slack.write(1, f"<@{ME}> Where is order 1?", "C1")
    direct = await slack.write(2, "Send me one.")
    await slack.until(lambda: len(slack.sent) == 2)
    await conversation(server, lambda found: found["replies"][0]["state"] == "sent", "D2")
    await server.kill()
    slack.message(1, "And when does it come?", "C1", thread_ts=known["ts"])
    missed = slack.message(1, f"<@{ME}> Are you open?", "C1")
    for number in range(60):
        slack.message(2, f"Chatter {number}.", "C1")
    slack.message(3, "The first is missed.")
    await asyncio.sleep(1)  # An edit's time is in whole seconds.
    slack.edit(direct, "Send me two.")
    is_let_go = asyncio.Event()

    async def wait(_):
        await is_let_go.wait()

    slack.before["users.conversations"] = wait
    await server.start()
    await slack.write(3, "The second is live.")
    found = await conversation(server, session="D3")
    assert [message["text"] for message in found["messages"]] == ["The first is missed.", "The second is live."]
    is_let_go.set()
    await slack.replies(3, "C1")
    answers = {each["thread_ts"]: each["text"] for each in slack.sent if each["channel"] == "C1"}
    assert answers[known["ts"]].endswith("when does it come?") and answers[missed["ts"]].endswith("Are you open?")
    assert (await slack.replies(2, "D2"))[1].endswith("Send me two.")
    [socket] = slack.sockets
    await socket.send_json({"type": "disconnect", "reason": "refresh_requested"})
    slack.message(4, "This one fell between two sockets.")
    await slack.replies(1, "D4")
    assert (len(await listed(server)), len(slack.texts("C1")), slack.texts("D9")) == (5, 3, [])


async def test_the_events_api_checks_signatures_and_files_come_only_from_slack(serve, slack, model):
    server, model.script = await serve(slack=slack.settings(by_socket=False) | {"alert_chat": "CTEAM"}), echo
    slack.webhook = f"{server.url}/slack/default"
    check = {"type": "url_verification", "challenge": "3eZbrw"}
    assert await slack.post(check) == 200 and "3eZbrw" in slack.last_answer
    assert [await slack.post(check, secret="another"), await slack.post(check, ago=400)] == [403, 403]
    headers = {"X-Slack-Request-Timestamp": "soon", "X-Slack-Signature": "v0=1"}
    assert (await server.http.post("/slack/default", content=b"\xff", headers=headers)).status_code == 403
    async with FakeSlack() as elsewhere:
        await slack.write(1, "Read this.", files=[elsewhere.file(PICTURE)])
        assert "kept outside Slack" in (await slack.replies(1))[0]
        assert elsewhere.downloads == []
    assert "A file could not be read" in (await slack.replies(1, "CTEAM"))[0]

    slack.scopes.remove("files:read")
    await slack.write(2, "Read this.", files=[slack.file(b"Invoice 77", "a.txt")])
    assert "a web page in place of a file" in (await slack.replies(2, "CTEAM"))[1]
    slack.scopes.append("files:read")
    assert "Invoice 77" in (await slack.replies(1, "D2"))[0]
    slack.archived.add("D3")
    await slack.write(3, "Are you open?")
    assert "is_archived" in (await conversation(server, lambda found: found["waiting"], "D3"))["waiting"]["reason"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"bot_token": "xoxb-revoked"}, "check slack.bot_token"),
        ({"app_token": "xapp-revoked"}, "check slack.app_token"),
        ({"app_token": None}, "no way in"),
        ({"alert_chat": "CGONE"}, "not in the alert chat"),
        ({}, "lacks the scopes files:read"),
    ],
)
async def test_doctor_names_what_is_wrong(slack, change, words):
    slack.archived.add("CGONE")
    if not change:
        slack.scopes.remove("files:read")
    channel = SlackSettings(**slack.settings() | change).open("slack", "default")
    finding = (await channel.check())[-1]
    await channel.close()
    assert finding.state == "FAIL" and words in finding.text


async def test_an_approval_from_any_channel_is_decided_in_the_alert_chat(serve, slack, model, tmp_path):
    tool = "import midrun\n\n@midrun.tool(approve=True)\ndef refund(order: str):\n    return 'refunded ' + order\n"
    (tmp_path / "tools.py").write_text(tool)
    own = slack.settings() | {"alert_chat": "CTEAM", "allow": []}
    server = await serve(slack=own, agents={"default": {"tools": ["tools.py"]}})
    await server.send("Refund my order, please.")
    (await model.next_call()).call_tools(("refund", {"order": "<!channel> *1*"}))
    (await model.next_call()).answer("I have asked the team.")
    await slack.replies(1, "CTEAM")
    alert = slack.sent[0]
    assert "&lt;!channel&gt; *1*" in alert["text"] and not alert["mrkdwn"]
    await slack.press(alert, buttons_of(alert)[0]["text"]["text"], user=7)
    assert (await model.next_call()).results[-1] == "refunded <!channel> *1*"
    assert "User7" in (await slack.replies(2, "CTEAM"))[1]


async def test_catching_up_does_not_bring_back_an_erased_conversation(serve, slack, model):
    server, model.script = await serve(slack=slack.settings()), echo
    await slack.write(1, "My card ends in 4417.")
    await slack.replies(1)
    assert (await server.http.delete("/v1/sessions/D1")).status_code == 204
    await server.kill()
    slack.message(1, "Hello again.")
    await server.start()
    assert (await slack.replies(2))[1].endswith("Hello again.")
    assert "4417" not in model.calls[-1].text
