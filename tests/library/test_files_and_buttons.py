import re

import pytest

from midrun.agent.loop import answers
from midrun.memory.values import Answer, Attachment, Entry
from tests.processes import MEDIA, midrun, write_config

PHOTO = MEDIA / "order-1042.png"


def references(text):
    return re.findall(r"file:[0-9a-f]{12}", text)


@pytest.mark.both_databases
async def test_a_tool_takes_the_customers_file_and_another_gives_one_that_the_answer_carries(shop, model):
    await shop.start()
    await shop.send("It came broken. May I have the invoice?", file=PHOTO)
    call = await model.next_call()
    call.call_tools(("claim", {"photo": references(call.last)[0]}), ("invoice", {"order": "7"}))
    call = await model.next_call()
    assert call.results[0] == f"order-1042.png: {PHOTO.stat().st_size} bytes of image/png"
    call.answer(
        f"Here is [your invoice]({references(call.results[1])[0]}). Send a new one?\n\n[Yes](button) [No](button)"
    )
    reply = await shop.reply()
    assert (reply.text, reply.buttons) == ("Here is your invoice. Send a new one?", ["Yes", "No"])
    assert [(file.name, file.read()) for file in reply.files] == [("invoice-7.pdf", b"%PDF-1.4 7")]
    [record] = (await shop.http.get("/v1/sessions/chat/replies")).json()["replies"]
    assert (await shop.http.get(record["files"][0]["url"])).content == b"%PDF-1.4 7"


async def test_another_sessions_file_cannot_be_named(shop, model):
    await shop.start()
    await shop.send("What is this?", "other", file=PHOTO)
    [foreign] = references((await shop.answer("A receipt.", session="other"))[0].last)
    await shop.send("Send me theirs.")
    (await model.next_call()).call_tools(("claim", {"photo": foreign}), ("claim", {"photo": "/etc/passwd"}))
    call = await model.next_call()
    assert all("one of this conversation's files" in result for result in call.results)
    call.answer(f"[Here]({foreign})")
    call, reply = await shop.answer("I have none.")
    assert ("was NOT sent" in call.last, reply.text, reply.files) == (True, "I have none.", [])


@pytest.mark.both_databases
async def test_a_press_names_its_question_and_an_outdated_one_is_marked(shop):
    await shop.start()
    await shop.send("Cancel it.")
    _, question = await shop.answer("Really cancel 7? [Yes](button) [No](button)")
    await shop.send("No", reply_to=question.id)
    call, _ = await shop.answer("Kept.")
    assert call.last == '[Pressed a button under your question: "Really cancel 7?"]\nCustomer: No'
    assert "[Yes](button) [No](button)" in call.text
    await shop.send("Yes", reply_to=question.id)
    assert "EARLIER question" in (await shop.answer("Are you sure?"))[0].last


async def test_several_files_in_one_request_get_one_answer_and_a_repeat_adds_nothing(shop):
    await shop.start()
    files = [("file", ("a.txt", b"first page")), ("file", ("b.txt", b"second page"))]
    for _ in range(2):
        sent = await shop.http.post("/v1/messages", data={"session": "chat", "text": "Both?", "id": "1"}, files=files)
        assert sent.status_code == 202
    call, _ = await shop.answer("Both.")
    assert re.findall(r"Both\?|\w+ page", call.last) == ["Both?", "first page", "second page"]
    too_many = await shop.http.post("/v1/messages", data={"session": "chat"}, files=files * 6)
    assert (too_many.status_code, "10" in too_many.text) == (400, True)


FILE = Attachment("0123456789abcdef", name="a.pdf")


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        (
            "See [our site](https://shop.example) and `a[0](x)`.",
            Answer("See [our site](https://shop.example) and `a[0](x)`."),
        ),
        ("Here:\n\n![a.pdf](file:0123456789ab)", Answer("Here:", files=(FILE,))),
        (
            "Which?\n1. [Red](button)\n2. [Blue](button:blue)\n- [Red](button)",
            Answer("Which?", buttons=("Red", "Blue")),
        ),
        ("See [the chart](buttons.html).", Answer("See [the chart](buttons.html).")),
        ("[No reply].", Answer("")),
    ],
)
def test_links_become_files_and_buttons(written, sent):
    assert answers.parse(written, [Entry(1, 1, Answer("Earlier", files=(FILE,)))], 1) == sent


ASKING = """
import midrun

async def answer(run):
    if press := run.messages[-1].press:
        return midrun.Reply(f"{press.label} to: {press.question}", files=[midrun.File(b"paid", "receipt.txt")])
    return midrun.Reply("Send the receipt?", buttons=["No", "Yes"])
"""


async def test_the_terminal_chat_shows_buttons_and_files_and_takes_a_press(tmp_path):
    (tmp_path / "bot.py").write_text(ASKING)
    write_config(tmp_path, agents={"default": {"handler": "bot.py:answer"}})
    asked = await midrun(tmp_path, "chat", "--session", "one", stdin=b"I have paid.\n")
    assert re.search(r"Send the receipt\?.*1.*No.*2.*Yes", asked.out, re.DOTALL)
    pressed = await midrun(tmp_path, "chat", "--session", "one", stdin=b"/press 3\n/press 2\n")
    assert re.search(r"no such button.*Yes to: Send the receipt\?", pressed.out, re.DOTALL)
    assert (tmp_path / re.search(r"receipt.txt is at (\S+)", pressed.out)[1]).read_bytes() == b"paid"
