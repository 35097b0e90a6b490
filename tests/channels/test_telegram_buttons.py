"""Presses, vouched-for context and the command menu, against the real `midrun serve`."""

from midrun.agent.notices import DEFAULTS
from tests.console.helpers import act, conversation
from tests.fakes.model import echo
from tests.fakes.telegram import group, mention
from tests.serve.helpers import stored

TOOLS = '''
import midrun

@midrun.tool(approve=True)
def refund(order: int, why: str = "") -> str:
    """Refund an order."""
    with open("refunds", "a") as file:
        file.write(f"{order} ")
    return f"Refunded {order}."
'''
TEAM = -100777
ARGUMENTS = {"order": 7, "why": "[Approve](https://other.example)"}


async def test_a_press_is_answered_checked_and_taken_once_and_its_buttons_go(serve, telegram, model):
    model.script = echo
    server = await serve()
    telegram.write(1, chat=group(is_forum=True), message_thread_id=4, is_topic_message=True, **mention("Can you help?"))
    await telegram.replies(1, -100500)
    await act(server, "replies", "-100500:4", json={"text": "Cancel it?", "buttons": ["/stop", "Keep it"]})
    await act(server, "hand-back", "-100500:4")
    await telegram.replies(2, -100500)
    question = telegram.sent[-1]

    elsewhere = {"message_id": 1, "date": 0, "chat": {"id": 2, "type": "private"}}
    telegram.press(question, "Keep it", user=2, message=elsewhere)
    telegram.press(question, "Keep it", user=1, data="not ours")
    await telegram.confirmed()
    assert sorted(telegram.answered_presses) == ["", "No such button was sent to this chat."]
    assert "reply_markup" in question["message"]

    telegram.press(question, "/stop", user=1)
    telegram.press(question, "/stop", user=1)
    telegram.unconfirmed.append(telegram.unconfirmed[-1])
    answer = (await telegram.replies(3, -100500))[-1]
    assert "Cancel it?" in answer
    assert answer.endswith("/stop")
    await telegram.confirmed()
    assert (len(telegram.answered_presses), "reply_markup" in question["message"]) == (4, False)
    found = await conversation(server, session="-100500:4")
    assert [each["text"] for each in found["messages"]][1:] == ["Cancel it?\n\n1. /stop\n2. Keep it", "/stop"]


async def test_a_press_in_the_alert_chat_decides_an_approval(serve, telegram, model, tmp_path):
    (tmp_path / "tools.py").write_text(TOOLS)
    server = await serve(telegram={"allow": [1], "alert_chat": TEAM}, agents={"default": {"tools": ["tools.py"]}})
    telegram.write(1, "Please refund order 7.")
    (await model.next_call()).call_tools(("refund", ARGUMENTS))
    (await model.next_call()).answer("A person has to approve that.")
    alert = await telegram.until(lambda: next((each for each in telegram.sent if "reply_markup" in each), None))
    assert (alert["chat_id"], ARGUMENTS["why"] in alert["text"], "entities" in alert) == (TEAM, True, False)
    await telegram.replies(1)
    approve = alert["reply_markup"]["inline_keyboard"][0][0]["text"]

    await act(server, "take-over", "1")
    telegram.press(alert, approve, user=1, message={"message_id": 1, "date": 0, "chat": {"id": 1, "type": "private"}})
    telegram.press(alert, approve, user=5)
    await telegram.confirmed()
    assert any("Hand it back first" in each for each in telegram.answered_presses)
    assert "reply_markup" in alert["message"]

    await act(server, "hand-back", "1")
    model.script = lambda call: (
        call.answer("Done.") if "Refunded 7" in call.text else call.call_tools(("refund", ARGUMENTS))
    )
    telegram.press(alert, approve, user=5)
    assert (await telegram.replies(2))[-1] == "Done."
    await telegram.until(lambda: any("User5" in text for text in telegram.texts(TEAM)))
    await telegram.confirmed()
    assert "reply_markup" not in alert["message"]
    telegram.press(alert, approve, user=6)
    await telegram.until(lambda: any("approved already, by User5" in text for text in telegram.texts(TEAM)))
    assert stored(tmp_path, "SELECT state, decided_by FROM approvals") == [("used", "User5")]
    assert (tmp_path / "refunds").read_text() == "7 "


async def test_the_menu_keeps_the_owners_commands_and_a_start_payload_is_kept(serve, telegram, model):
    own = {"command": "prices", "description": "Our prices"}
    telegram.menus[""] = [own, {"command": "new", "description": "Old words"}]
    server = await serve(notices={"en": {"menu_new": "Begin again"}, "it": {"menu_stop": "Ferma"}})
    await telegram.until(lambda: len(telegram.menus) == len(DEFAULTS) + 1)
    assert [each["description"] for each in telegram.menus[""]] == [
        "Our prices",
        DEFAULTS["en"]["menu_stop"],
        "Begin again",
    ]
    assert telegram.menus["it"][:2] == [own, {"command": "stop", "description": "Ferma"}]
    for language in DEFAULTS.keys() - {"en"}:
        assert telegram.menus[language][-1] == {"command": "new", "description": DEFAULTS[language]["menu_new"]}

    telegram.write(1, "/start order_1042")
    telegram.write(1, "Where is it?")
    await model.next_call()
    assert stored(server.folder, "SELECT facts FROM contexts") == [('{"start_payload": "order_1042"}',)]
