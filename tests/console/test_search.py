"""Search as people type."""

import gzip
import html
import re
from pathlib import Path

import pytest

from midrun.memory import reindexing
from midrun.memory.values import Sender
from tests.console.desk import words_in


@pytest.mark.both_databases
async def test_a_customer_is_found_by_any_part_of_a_name(desk, model):
    model.script = lambda call: call.answer("Noted.")
    admin = await desk.start()
    for chat, name in {
        "1": "Пётр Семёнов",
        "2": "Alexandra O'Núñez",
        "3": "Sandra 100%_Tea",
        "79001234567": "",
    }.items():
        await desk.write("Hello", chat, name)
    for member in ("Łukasz Żak", "Tea Lover"):
        await desk.write("Hello", "group", sender=Sender(member, member), title="Kettle club", addressed=False)
    for query, found in {
        "пётр": ["1"],
        "семенов": ["1"],
        "СЕМЕН пет": ["1"],
        "nunez": ["2"],
        "o'nú": ["2"],
        "andra": ["3", "2"],
        "%_": ["3"],
        "lukasz": ["group"],
        "kettle": ["group"],
        "1234567": ["79001234567"],
        "пётр sandra": [],
    }.items():
        assert sorted(await admin.listed(q=query)) == sorted(found), query
    assert await admin.listed(q="sandra") == ["3"] and await admin.listed(q="andra", channel="http") == []
    assert "With <mark>Łukasz Żak</mark>" in (await admin.rows(q="żak"))[0]


@pytest.mark.both_databases
async def test_any_form_of_a_word_lands_on_its_message_answer_or_note(desk, model):
    model.script = lambda call: call.answer("Our **warranty** covers it." if "pricing" in call.last else "Noted.")
    admin = await desk.start()
    said = {
        "priced": "What is your pricing?",
        "using": "I used it once",
        "посылка": "Где три моих посылок?",
        "Buch": "Wo sind meine Bücher?",
        "किताबों": "मेरी किताबें कहाँ हैं",
        "samovars": "Dear team. " * 400 + "The samovar leaks.",
    }
    for text in said.values():
        await desk.write(text)
        await desk.settle()
    await admin.do("notes", text="Promised a voucher")
    for number in range(60):
        await desk.write(f"More {number}")

    expected = ["pricing", "used", "посылок", "Bücher", "किताबें", "samovar", "warranty", "voucher"]
    for query, word in zip([*said, "warranties", "vouchers"], expected, strict=True):
        [row] = await admin.rows(q=query)
        assert f"<mark>{word}</mark>" in row
        page = (await admin.http.get(html.unescape(re.search('href="(.*?)"', row)[1]))).text
        key, marked = re.search(r'data-found="(.*?)" data-words="(.*?)"', page).groups()
        bubble = page.partition(f'data-key="{key}"')[2].partition('<div class="message')[0]
        assert marked == word and word in words_in(bubble)


async def test_a_store_of_the_first_format_becomes_searchable_by_name_and_answer(desk, tmp_path):
    (tmp_path / ".midrun").mkdir()
    first_format = Path(__file__).parents[1] / "store/first_format.db.gz"
    (tmp_path / ".midrun/midrun.db").write_bytes(gzip.decompress(first_format.read_bytes()))
    admin = await desk.start()
    queries = ("ustom", "cancelled is", "заказы")
    assert [await admin.listed(q=query) for query in queries] == [[], [], ["chat"]]
    await reindexing.catch_up(desk.rig.db)
    assert [await admin.listed(q=query) for query in queries] == [["chat"]] * 3
    assert await desk.rig.db.read(lambda tx: tx.execute("SELECT * FROM unindexed")) == []
