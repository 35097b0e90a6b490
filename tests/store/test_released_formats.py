"""Stores that released versions wrote. The files are never regenerated."""

import gzip
import subprocess
from pathlib import Path

import pytest

from midrun.memory import search
from tests.console.helpers import act, conversation, listed
from tests.console.test_support_work import TOOLS
from tests.postgres import programs

HERE = Path(__file__).parent


def restore(name, folder, database_url=None):
    if database_url:
        dump = HERE / f"{name}.pgdump"
        subprocess.run([programs() / "pg_restore", "--no-owner", f"--dbname={database_url}", dump], check=True)
    else:
        (folder / ".midrun").mkdir()
        (folder / ".midrun/midrun.db").write_bytes(gzip.decompress((HERE / f"{name}.db.gz").read_bytes()))


async def test_sqlite_in_the_first_format_opens_whole_and_goes_on(rig, model, tmp_path):
    restore("first_format", tmp_path)
    await rig.start()
    call = await model.next_call()
    assert (call.results, "Hmm." in str(call.body)) == (["cancelled"], True)
    call.answer("On Friday.")
    assert await rig.replies() == ["Order 1057 is cancelled.", "The refund is on its way.", "On Friday."]
    assert [run["received_messages"] for run in await rig.runs()] == [2, 0]
    assert (await rig.heard())[:3] == ["Cancel order 1042", "Cancel order 1057", "Спасибо за заказ"]
    assert await rig.db.read(search.message_ids, "заказы", 5) == [3]


async def test_postgres_in_the_first_format_opens_whole_and_goes_on(serve, model, telegram, postgres, tmp_path):
    restore("first_format", tmp_path, url := postgres.new_database())
    server = await serve(database_url=url)

    call = await model.next_call()  # The active run, with its media.
    assert (len(call.images), "I meant Order 1057" in call.text, call.last) == (1, True, "And when does it arrive?")
    call.answer("On Friday.")
    assert await server.replies(3, "media") == ["I see order 1042.", "Order 1057, then.", "On Friday."]
    voice = (await conversation(server, session="media"))["messages"][1]["file"]
    assert (await server.http.get(voice["url"])).content.startswith(b"OggS")

    assert await telegram.replies(1, chat=1) == ["b" * 4000]  # The first half had gone out.
    assert (await telegram.replies(2, chat=2))[0] == 'Your invoice, with ,"file":{ in its text'
    assert [each["document"] for each in telegram.sent if "document" in each] == [
        {"name": "invoice.txt", "data": b"Invoice 8830"}
    ]

    held = await conversation(server, session="2")
    assert (held["held_by"], bool(held["waiting"])) == ("Night shift", True)
    assert await listed(server, q="заказы") == ["2"]
    await act(server, "hand-back", "2")
    assert (await model.next_call()).last == "User2: Спасибо за заказ"


@pytest.mark.both_databases
async def test_the_second_format_opens_whole_and_goes_on(serve, model, tmp_path, database_url):
    restore("second_format", tmp_path, database_url)
    server = await serve(agents={"default": {"tools": TOOLS}})

    async def get(path):
        return (await server.http.get(f"/v1/{path}")).json()

    call = await model.next_call()  # The active run, with what was vouched for.
    assert ("Silver" in str(call.body), "And when does it arrive?" in call.last) == (True, True)
    call.answer("On Friday.")
    assert await server.replies(2, "running") == ["Noted.", "On Friday."]

    assert await get("operators") == {"operators": [{"name": "Night shift", "role": "operator"}]}
    assert "Thank you, {name}." in str(await get("saved-replies"))
    assert (await get("sessions/held/replies"))["replies"][1]["buttons"] == ["Yes", "No"]
    assert [await listed(server, q=words) for words in ("заказы", "invoice", "close")] == [["held"]] * 3

    [waiting] = (await get("approvals"))["approvals"]
    await server.http.post(f"/v1/approvals/{waiting['id']}/approve")
    assert (await model.next_call()).results[-1].endswith("Refunded.")
