"""Words and meaning together, with a service for the embeddings."""

import asyncio
import random
import sqlite3
from contextlib import closing

import pytest

from midrun.agent.knowledge import search
from midrun.agent.knowledge.meanings import Patience
from midrun.agent.knowledge.splitting import PASSAGE_CHARS, passages_of
from midrun.common.breaker import Breaker
from midrun.errors import UserError
from midrun.memory.knowledge_cache import KEEP_DAYS
from midrun.wiring import knowledge as wiring
from tests.fakes.embeddings import KEY, refusal
from tests.fakes.server import hang_up, proxy_page
from tests.knowledge.helpers import eventually_finds, sources

pytestmark = pytest.mark.usefixtures("folder")


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(search, "WATCH_SECONDS", 0.01)
    monkeypatch.setattr(wiring, "WITH_CUSTOMERS", Patience(1, 0, 0.01))
    monkeypatch.setattr(wiring, "IN_A_COMMAND", Patience(30, 0, 300))


def passages_sent(service):
    return sorted(text.partition("\n")[0] for text in service.texts if "\n" in text)


async def test_meaning_finds_what_words_do_not_and_words_find_a_code(start, service):
    assert await sources(start(), "postage") == []
    knowledge = start(service.settings)
    assert await sources(knowledge, "postage") == ["delivery.md"]
    assert await sources(knowledge, "Как вернуть?") == ["returns.md"]
    assert await sources(knowledge, "xk4471") == ["broken.md"]


@pytest.mark.parametrize("text", ["Hi!", "ok, thank you very much", "Добрый день", "¡Muchas gracias!", "👍", ""])
async def test_a_bare_greeting_finds_nothing_and_costs_nothing(start, service, text):
    assert await start(service.settings).search(text) == []
    assert service.requests == 0


async def test_a_question_of_little_words_still_has_a_meaning(start, service):
    assert len(await start(service.settings).search("Hi! Where are you?", 2)) == 2


async def test_a_restart_embeds_nothing_and_a_change_only_what_changed(start, service, folder):
    await start(service.settings).search("postage")
    assert passages_sent(service) == ["Broken items", "Delivery", "Returns"]
    service.texts.clear()
    knowledge = start(service.settings)
    assert await sources(knowledge, "postage") == ["delivery.md"]
    (folder / "delivery.md").write_text("# Delivery\n\nDelivery costs $5.\n\n# Hours\n\nWe are open all night.")
    (folder / "returns.md").rename(folder / "moved.md")
    await eventually_finds(knowledge, "refund", ["moved.md"])
    assert [each.heading for each in await knowledge.search("When do you shut?", 1)] == ["Hours"]
    assert passages_sent(service) == ["Hours"]


async def test_what_is_long_unused_is_forgotten_and_a_damaged_cache_does_no_harm(start, service, folder, tmp_path):
    await start(service.settings).search("postage")
    cache = tmp_path / ".midrun" / "cache" / "knowledge.db"
    with closing(sqlite3.connect(cache)) as db:
        db.executescript(f"UPDATE used SET day = day - {KEEP_DAYS + 1}")
        (folder / "returns.md").unlink()
        await start(service.settings).search("postage")
        assert db.execute("SELECT count(*) FROM kept").fetchone() == (2,)
    cache.write_bytes(b"no database" * 100)
    assert await sources(start(service.settings), "postage") == ["delivery.md"]


async def test_a_server_searches_by_words_until_the_embeddings_come_and_follows_the_folder(start, service, folder):
    service.answering.clear()
    knowledge = start(service.settings, in_background=True)
    await service.until(lambda: service.requests)
    assert (await sources(knowledge, "returning"), await sources(knowledge, "postage")) == (["returns.md"], [])
    (folder / "hours.md").write_text("We are open all night.")
    await eventually_finds(knowledge, "night", ["hours.md"])
    service.answering.set()
    await eventually_finds(knowledge, "When do you shut?", ["hours.md"])


async def overloaded(_):
    return refusal(503, "overloaded")


async def no_vectors(_):
    return refusal(200, "not an embedding")


async def silence(_):
    await asyncio.Event().wait()


@pytest.mark.parametrize("fault", [hang_up, proxy_page, overloaded, no_vectors, silence])
async def test_words_serve_during_an_outage_and_meaning_returns_unprompted(start, service, fault):
    knowledge = start(service.settings, in_background=True, breaker=(breaker := Breaker("embeddings")))
    await eventually_finds(knowledge, "postage", ["delivery.md"])
    service.fault = fault
    assert await sources(knowledge, "returning goods", 3) == ["returns.md"]
    assert breaker.down
    service.fault = None
    await eventually_finds(knowledge, "smashed", ["broken.md"])
    assert not breaker.down


async def test_a_refused_key_is_for_a_person_to_mend_and_is_never_shown(start, service, caplog):
    knowledge = start(service.settings | {"api_key": f"{KEY}-old"}, breaker=(breaker := Breaker("embeddings")))
    assert [await sources(knowledge, query) for query in ("returning", "costs")] == [["returns.md"], ["delivery.md"]]
    assert (breaker.down.needs_person, service.requests) == (True, 1)
    assert "check embeddings.api_key" in caplog.text
    assert KEY not in caplog.text


async def test_what_a_service_refuses_spoils_nothing_else(start, service, folder):
    service.max_texts, service.max_chars = 2, 300
    (folder / "long.md").write_text("We are open at all hours. " + "And so on. " * 90)
    (folder / "odd.md").write_text("A forbidden zebra.")
    knowledge = start(service.settings, breaker=(breaker := Breaker("embeddings")))
    assert await sources(knowledge, "forbidden zebra") == ["odd.md"]
    assert [await sources(knowledge, query) for query in ("shut", "postage")] == [["long.md"], ["delivery.md"]]
    assert not breaker.down


async def test_a_service_that_changes_its_model_gets_the_passages_anew(start, service):
    knowledge = start(service.settings, in_background=True)
    await eventually_finds(knowledge, "postage", ["delivery.md"])
    service.width = 128
    await eventually_finds(knowledge, "smashed", ["broken.md"])


async def test_a_cancelled_search_does_not_undo_the_embedding(start, service):
    service.answering.clear()
    knowledge = start(service.settings)
    first = asyncio.create_task(knowledge.search("postage"))
    await service.until(lambda: service.requests)
    first.cancel()
    service.answering.set()
    found = await asyncio.gather(*(sources(knowledge, "postage") for _ in range(20)))
    assert (found, len(passages_sent(service))) == ([["delivery.md"]] * 20, 3)


async def test_an_empty_folder_needs_no_model(start, service, tmp_path):
    (tmp_path / "empty").mkdir()
    assert (await start(service.settings, "empty").search("postage"), service.requests) == ([], 0)


async def test_other_languages_word_forms_and_parent_headings_are_found(start, folder):
    (folder / "de.md").write_text("# Wasserkocher\n\n## Garantie\n\nSie gilt für die Bestellungen.\n\n# Tee\n\nGrün.")
    knowledge = start()
    assert await sources(knowledge, "Bestellung") == ["de.md"]
    [found] = await knowledge.search("Wasserkocher")
    assert found.cited == "[de.md] Wasserkocher > Garantie\nSie gilt für die Bestellungen."


def test_passages_are_short_and_keep_every_word_in_order():
    chance = random.Random(1)
    for _ in range(100):
        words = [f"w{number}" for number in range(chance.randint(1, 2000))]
        gaps = chance.choices([" ", "\n", "\n\n", "\n \n\n"], [chance.randint(1, 900), 5, 1, 1], k=len(words))
        passages = list(passages_of("a.md", "".join(map(str.__add__, words, gaps))))
        assert [word for passage in passages for word in passage.text.split()] == words
        assert max(len(passage.text) for passage in passages) <= PASSAGE_CHARS + 2


@pytest.mark.parametrize(
    ("table", "error"),
    [({"base_url": "http://127.0.0.1/v1"}, "needs embeddings.model"), ({"model": "ada"}, "needs embeddings.base_url")],
)
def test_half_a_service_is_refused(settings_with, table, error):
    with pytest.raises(UserError, match=error):
        settings_with(table)


@pytest.mark.parametrize("is_down", [False, True])
async def test_a_message_reaches_the_model_with_its_passages(rig, service, monkeypatch, is_down):
    monkeypatch.delenv("MIDRUN_EMBEDDINGS__MODEL")
    service.fault = overloaded if is_down else None
    await rig.start(top={"embeddings": service.settings}, knowledge="knowledge")
    sent = str((await rig.turn("What is the postage for goods?")).body["messages"])
    assert ("within 30 days" in sent, "costs $5" in sent) == (True, not is_down)
