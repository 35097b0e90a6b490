"""What is WhatsApp's own, against the real `midrun serve`. The contract suite has the rest."""

import asyncio

import pytest
from pydantic import ValidationError

from midrun.intake.channels.whatsapp.settings import WhatsAppSettings
from tests.console.helpers import act, conversation, is_idle, listed
from tests.fakes.model import echo
from tests.fakes.whatsapp import VERIFY_TOKEN, FakeWhatsApp, Refusal, choices_of, phone
from tests.processes import MEDIA
from tests.serve.helpers import free_port

PICTURE = (MEDIA / "order-1042.png").read_bytes()
DAY = 86400


@pytest.fixture
async def whatsapp():
    async with FakeWhatsApp() as fake:
        yield fake
    assert fake.violations == []


@pytest.fixture
def start(serve, whatsapp):
    async def start(agents=None, **own):
        port = free_port()
        whatsapp.webhook = f"http://127.0.0.1:{port}/whatsapp/default"
        return await serve(whatsapp=whatsapp.settings | own, http={"port": port}, agents=agents)

    return start


def failed(found):
    return any(reply["state"] == "failed" for reply in found["replies"])


async def test_the_webhook_is_closed_to_all_but_meta_and_the_number_to_all_but_the_allowed(start, whatsapp, model):
    agents = {"default": {}, "second": {"whatsapp": {"phone_number_id": "2"}}}
    server, model.script = await start(agents, allow=["+1 (555) 000-0001", "US.3"]), echo
    query = {"hub.mode": "subscribe", "hub.challenge": "<1158>", "hub.verify_token": VERIFY_TOKEN}
    confirmed = await server.http.get("/whatsapp/default", params=query)
    assert (confirmed.text, confirmed.headers["content-type"][:10]) == ("<1158>", "text/plain")
    assert (await server.http.get("/whatsapp/default", params=query | {"hub.verify_token": "é"})).status_code == 403
    assert (await server.http.post("/whatsapp/nobody", json={})).status_code == 403
    assert await whatsapp.post(whatsapp.batch(whatsapp.message(1, "Forged.")), secret="another") == 403
    assert [await whatsapp.post(body) for body in (b"[", b"[]", b"{}", b" " * 4_100_000)] == [400, 400, 200, 413]
    await whatsapp.deliver(whatsapp.message(1, "For an unknown number."), number="9")
    await whatsapp.deliver(
        whatsapp.message(1, "By phone \ud83d."),
        whatsapp.message(2, image=whatsapp.file(PICTURE, "image/png")),
        whatsapp.message(3, "By id.", hides_phone=True),
        whatsapp.message(1, "In a group.", group_id="G"),
        padding="x" * 2_900_000,
    )
    assert (await whatsapp.replies(1))[0].endswith("User1: By phone ?.")
    assert (await whatsapp.replies(1, 3))[0].endswith("User3: By id.")
    assert "US.2" in (await whatsapp.replies(1, 2))[0]
    assert (len(model.calls), whatsapp.downloads) == (2, [])
    await whatsapp.deliver(whatsapp.message(3, "For the second number."), number="2")
    found = (await server.http.get("/v1/sessions/US.3/messages", params={"agent": "second"})).json()
    assert [message["text"] for message in found["messages"]] == ["For the second number."]


@pytest.mark.both_databases
async def test_late_messages_edits_deletions_reactions_and_new_ids_keep_one_conversation(start, whatsapp, model):
    server = await start()

    async def call_with(words):
        while words not in (call := await model.next_call()).text:
            pass
        return call

    def edit(message, text, ago):
        new = {"type": "text", "text": {"body": text}}
        return whatsapp.message(edit={"original_message_id": message["id"], "message": new}, ago=ago)

    older = whatsapp.message(1, "Cancel the order.", ago=20)
    del older["from_user_id"]  # From before it had an id.
    await whatsapp.deliver(whatsapp.message(1, "No, do not.", ago=15) | {"from_user_id": ""})
    await whatsapp.deliver(older)
    assert "[Delivered late" in (await call_with("Cancel the order.")).last
    original = whatsapp.message(1, "Send one.", ago=10)
    for message in (edit(original, "Send three.", 5), original, edit(original, "Send two.", 8)):
        await whatsapp.deliver(message)
    secret = await whatsapp.write(image=whatsapp.file(PICTURE, "image/png", caption="My card."))
    await call_with("My card.")
    last = await whatsapp.write(revoke={"original_message_id": secret["id"]})
    call = await call_with("was deleted")
    assert [
        "No, do not." in call.text,
        "Send three." in call.text,
        "Send one." in call.text,
        "Send two." in call.text,
    ] == [True, True, False, False]
    await whatsapp.until(lambda: any(is_typing for _, is_typing in whatsapp.marks))
    call.answer("**Three**, then.")
    assert await whatsapp.replies(1) == ["*Three*, then."]
    await whatsapp.until(lambda: {secret["id"], last["id"]} & dict(whatsapp.marks).keys())

    calls = len(model.calls)
    await whatsapp.write(reaction={"message_id": whatsapp.sent[0]["id"], "emoji": "👍"})
    await whatsapp.write(revoke={"original_message_id": original["id"]})
    await whatsapp.deliver(
        field="user_id_update", user_id_update=[{"user_id": {"previous": "US.1", "current": "US.5"}}]
    )
    await conversation(server, is_idle, "US.5")
    whatsapp.wrote_at["US.5"] = whatsapp.wrote_at["US.1"]
    await act(server, "replies", "US.5", json={"text": "Is this your new phone?"})
    assert await whatsapp.replies(1, 5) == ["Is this your new phone?"]
    assert len(model.calls) == calls
    await act(server, "hand-back", "US.5")
    await whatsapp.write(5, "Yes, it is.")
    call = await call_with("Yes, it is.")
    assert "[A reaction: 👍]" in call.text and "Cancel the order." in call.text


async def test_a_lapsed_link_is_renewed_and_the_token_goes_to_no_other_host(start, whatsapp, model):
    model.script = echo
    await start()

    async def lapse(link):
        whatsapp.before.clear()
        whatsapp.links.remove(link)

    whatsapp.before["download"] = lapse
    await whatsapp.write(document=whatsapp.file(b"Order 1042", "text/plain", filename="a.txt", caption="Read it."))
    assert "Order 1042" in (await whatsapp.replies(1))[0] and len(whatsapp.downloads) == 2
    await whatsapp.write(2, image={"id": "404", "caption": "See this."})
    assert "no longer has the file" in (await whatsapp.replies(1, 2))[0]
    async with FakeWhatsApp() as elsewhere:
        whatsapp.file_host = elsewhere.url
        await whatsapp.write(3, image=whatsapp.file(PICTURE, "image/png", caption="See this."))
        assert "kept outside WhatsApp" in (await whatsapp.replies(1, 3))[0]
        assert elsewhere.downloads == []


async def test_replies_keep_their_order_and_a_late_failure_or_the_staffs_reply_reaches_the_console(
    start, whatsapp, model
):
    server, model.script = await start(), echo
    asked = await whatsapp.write(1, "Where is the label?")
    await whatsapp.until(lambda: asked["id"] in dict(whatsapp.marks))
    whatsapp.file_seconds = 0.3
    labels = ["Collect it at the shop on Market Street", "Post", "Courier", "Locker"]
    for name, data in [("a.png", PICTURE), ("b.ogg", (MEDIA / "returns.ogg").read_bytes()), ("c.csv", b"a,b\n1,2\n")]:
        await act(server, "replies", "US.1", files={"file": (name, data)})
    await act(server, "replies", "US.1", json={"text": "Choose *one*. " * 100, "buttons": labels})
    await whatsapp.replies(6)
    _, _, voice, table, _, question = whatsapp.delivered
    assert [each["type"] for each in whatsapp.delivered] == [
        "text",
        "image",
        "audio",
        "document",
        "text",
        "interactive",
    ]
    assert (voice["audio"]["voice"], table["document"]["filename"]) == (True, "c.csv")
    assert [each.get("description", each["title"]) for each in choices_of(question)] == labels
    await whatsapp.deliver(whatsapp.press(question, labels[0]))
    await conversation(server, lambda found: found["messages"][-1]["text"] == labels[0], "US.1")

    whatsapp.unreachable.add("US.2")
    await whatsapp.write(2, "Are you open?")
    found = await conversation(server, failed, "US.2")
    assert "131026" in found["waiting"]["reason"]
    whatsapp.unreachable.clear()
    await act(server, "replies/1/retry", "US.2")
    assert len(await whatsapp.replies(1, 2)) == 1
    await conversation(server, lambda found: found["replies"][0]["state"] == "sent", "US.2")
    await whatsapp.deliver(statuses=[{"id": whatsapp.sent[-1]["id"], "status": "failed"}])  # Without our own data.
    assert "gave no cause" in (await conversation(server, failed, "US.2"))["waiting"]["reason"]

    model.script = None
    model.calls.clear()
    await whatsapp.write(3, "Can I get a discount?")
    [call] = await model.until(lambda: model.calls)
    staff = {
        "id": "wamid.staff",
        "to": phone(3),
        "to_user_id": "US.3",
        "type": "text",
        "text": {"body": "Ten percent."},
    }
    await whatsapp.deliver(field="smb_message_echoes", message_echoes=[staff])
    await call.cancelled.wait()
    found = await conversation(server, is_idle, "US.3")
    assert (found["held_by"], found["messages"][-1]["text"], whatsapp.texts(3)) == (
        "WhatsApp Business app",
        "Ten percent.",
        [],
    )


@pytest.mark.parametrize("template", [None, "follow_up"])
async def test_outside_the_window_a_reply_takes_the_template_or_fails_with_its_cause(start, whatsapp, model, template):
    server = await start(**{"template": template} if template else {})
    model.script = lambda call: call.answer("It has **shipped**.\n\nThank you!")
    await whatsapp.write(2, "/start")
    assert len(await whatsapp.replies(1, 2)) == 1
    await whatsapp.write(1, "Has it shipped?", ago=DAY + 60)
    if template:
        assert await whatsapp.replies(1) == ["It has shipped. Thank you!"]
        await act(server, "replies", "US.1", files={"file": ("a.png", PICTURE)})
    assert "has not written for 24 hours" in (await conversation(server, failed, "US.1"))["waiting"]["reason"]
    await whatsapp.write(1, "Hello, are you there?")
    await act(server, f"replies/{1 + bool(template)}/retry", "US.1")
    await whatsapp.replies(2)
    assert [each["type"] for each in whatsapp.sent if each["type"] == "template"] == ["template"] * bool(template)


async def test_a_rate_limit_is_kept_or_waited_out_and_a_refusal_is_final(start, whatsapp, model):
    server, model.script = await start(), echo
    refusals = {"US.1": [Refusal(130429, status=429)], "US.2": [Refusal(131009, "A parameter is invalid")]}

    async def refuse(body):
        if waiting := refusals.get(body["recipient"]):
            raise waiting.pop()

    whatsapp.before["send"] = refuse
    await asyncio.gather(*(whatsapp.write(user, "Are you open?") for user in (1, 2)))
    assert len(await whatsapp.replies(1)) == 1
    assert "A parameter is invalid (error 131009)" in (await conversation(server, failed, "US.2"))["waiting"]["reason"]
    await whatsapp.deliver(*(whatsapp.message(user, "Are you open?") for user in range(10, 110)))
    await whatsapp.until(lambda: len(whatsapp.sent) == 101)
    assert whatsapp.rate_limited <= 20


@pytest.mark.parametrize(
    ("change", "state", "words"),
    [
        ({"token": "expired"}, "FAIL", "check whatsapp.token"),
        ({"phone_number_id": "7"}, "FAIL", "cannot be looked up"),
        ({"app_secret": None}, "FAIL", "set whatsapp.app_secret"),
        ({"allow": []}, "note", "nobody is allowed"),
    ],
)
async def test_doctor_names_what_is_wrong(whatsapp, change, state, words):
    channel = WhatsAppSettings(**whatsapp.settings | change).open("whatsapp", "default")
    finding = (await channel.check())[-1]
    await channel.close()
    assert finding.state == state and words in finding.text


@pytest.mark.parametrize("wrong", [{"allow": ["Anna"]}, {"phone_number_id": "+1 555 0100"}, {"template": "Follow up"}])
def test_wrong_settings_are_refused(wrong):
    with pytest.raises(ValidationError):
        WhatsAppSettings(**wrong)


@pytest.mark.both_databases
async def test_an_erased_message_that_is_delivered_again_stays_erased(start, whatsapp, model):
    server, model.script = await start(), echo
    secret = await whatsapp.write(1, "My card ends in 4417.")
    await whatsapp.replies(1)
    [session] = await listed(server)
    assert (await server.http.delete(f"/v1/sessions/{session}")).status_code == 204
    await whatsapp.deliver(secret)
    assert await listed(server) == []
    await whatsapp.write(1, "Hello again.")
    await whatsapp.replies(2)
    assert "4417" not in model.calls[-1].text
