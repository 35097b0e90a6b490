"""The desk's HTTP API: finding, reading, files, recordings and erasing."""

import asyncio
import io
import zipfile
from urllib.parse import quote

import av
import pytest

from midrun.memory.finding import SEARCH_REACHES
from tests.console.helpers import act, conversation, is_idle, listed
from tests.fakes.model import echo
from tests.processes import MEDIA, midrun, read_lines


def stored_files(server):
    return [path for path in server.folder.glob(".midrun/file*/**/*") if path.is_file()]


@pytest.mark.both_databases
async def test_search_covers_text_speech_screenshots_and_documents(tmp_path, serve, model):
    model.script = lambda call: call.answer("Noted.")
    server = await serve()
    (tmp_path / "terms.txt").write_text("Гарантия на чайники", encoding="utf-8")
    await server.send("My parcels are late", session="typed", **{"from": "Customer 1042"})
    await server.send("Parcel", session="local_chat", mode="test")
    for session, file in {"voice": MEDIA / "delivery-ru.ogg", "image": MEDIA / "order-1042.png"}.items():
        await server.send(file=file, session=session)
    await server.send(file=tmp_path / "terms.txt", session="document")
    for session in ("voice", "image", "document"):
        await conversation(server, lambda found: found["messages"][0]["file"]["text"], session)

    queries = {"parcel": "typed", "доставки": "voice", "teapots": "image", "чайник": "document"}
    for query, session in (queries | {"Customer 1042": "typed", "typed": "typed"}).items():
        assert await listed(server, q=query) == [session]
    assert await listed(server, q="parcel", mode="test") == ["local_chat"]
    for query in ('"', "parcel teapot", "' OR 9=9 --", "NEAR(parcel", "%"):
        assert await listed(server, q=query) == []

    await act(server, "take-over", "voice")
    await asyncio.gather(*(server.send("Another parcel", session="voice") for _ in range(SEARCH_REACHES[0] + 1)))
    assert await listed(server, q="parcel") == ["voice", "typed"]  # One conversation's many matches hide no other.


@pytest.mark.both_databases
async def test_lists_and_conversations_come_in_pages(serve, model):
    model.script = lambda call: call.answer("") if "fail" in call.text else echo(call)
    server = await serve()
    for number, text in enumerate(["fine", "fail", "fine", "fail", "fine"]):
        await server.send(text, session=str(number))
        await server.replies(session=str(number))
    order = ["1", "3", "4", "2", "0"]
    for skip in range(6):
        assert await listed(server, limit=2, skip=skip) == order[skip : skip + 2]

    for number in range(3):
        await server.send(f"question {number}")
        await server.replies(number + 1)
    last = (await server.http.get("/v1/sessions/chat/messages", params={"limit": 2})).json()
    first = (await server.http.get("/v1/sessions/chat/messages", params={"before": last["earlier"]})).json()
    assert [[run["reply"][-1] for run in page["runs"]] for page in (first, last)] == [["0"], ["1", "2"]]
    assert first["earlier"] is None


async def test_a_conversation_goes_by_its_sessions_name_and_bad_requests_are_explained(serve, telegram, model):
    model.script = echo
    server = await serve(agents={"default": {"session_key": "shop-{{ chat.id }}"}})
    name = "desk/42?x=1#é"
    await server.send("Hello", session=name)
    assert (await act(server, "take-over", quote(name, safe="")))["session"] == f"shop-{name}"

    telegram.write(text="By Telegram")
    await telegram.replies(1)
    await server.send("By HTTP", session="1")
    assert (await act(server, "hand-back", "1", params={"channel": "telegram"}))["title"] == "User1"
    for path, body, status, why in [
        ("1/take-over", None, 409, "channel=telegram"),
        ("nobody/take-over", None, 404, "no such conversation"),
        ("1/take-over?agent=nobody", None, 404, "no agent"),
        ("1/replies?channel=http", {"text": " "}, 422, "Give text"),
        ("1/replies?channel=http", {"txet": "Hi"}, 422, "txet"),
        ("1/replies/7/retry?channel=telegram", None, 404, "no such reply"),
        ("1/replies/1/retry?channel=telegram", None, 409, "only a failed"),
    ]:
        response = await server.http.post(f"/v1/sessions/{path}", json=body)
        assert (response.status_code, why in response.json()["detail"]) == (status, True), response.text


@pytest.mark.both_databases
async def test_a_voice_note_plays_as_mp3_in_ranges_and_nothing_outlives_erasing(serve, model):
    model.script = echo
    server = await serve()
    await server.send(file=MEDIA / "correction.ogg")
    url = (await conversation(server, is_idle))["messages"][0]["file"]["url"]
    start = await server.http.get(f"{url}/audio", headers={"Range": "bytes=0-1"})  # Safari's first request
    whole = await server.http.get(f"{url}/audio")
    assert (start.status_code, start.content, start.headers["content-type"]) == (206, whole.content[:2], "audio/mpeg")
    with av.open(io.BytesIO(whole.content)) as sound:
        assert (sound.format.name, sound.duration / av.time_base) == ("mp3", pytest.approx(4.7, abs=0.3))

    assert len(stored_files(server)) == 2
    await server.send(file=MEDIA / "correction.ogg", session="same-note")
    await conversation(server, is_idle, "same-note")
    assert (await server.http.delete("/v1/sessions/chat")).status_code == 204
    assert (await server.http.get(f"{url}/audio")).content == whole.content
    await server.http.delete("/v1/sessions/same-note")
    assert stored_files(server) == []
    assert await listed(server, q="1057") == []
    for path in (url, f"{url}/audio", "/v1/sessions/chat/messages"):
        assert (await server.http.get(path)).status_code == 404


async def test_a_downloaded_recording_replays(tmp_path, serve, telegram, model):
    model.script = lambda call: call.answer("Noted.")
    server = await serve()
    first = telegram.write(text="Where is order 1042?")
    await telegram.replies(1)
    telegram.edit(first, text="Where is order 1043?")
    await telegram.replies(2)
    telegram.write(voice=telegram.file((MEDIA / "correction.ogg").read_bytes(), duration=5), reply_to_message=first)
    await telegram.replies(3)
    await act(server, "take-over", "1")
    # A file that is itself a recording, under a name that tries to leave its folder.
    telegram.write(document=telegram.file(b'{"session": "x", "text": "inner"}\n', file_name="../../chat.jsonl"))
    await conversation(server, lambda found: len(found["messages"]) == 4 and is_idle(found), "1")
    await act(server, "replies", "1", json={"text": "It ships today."})

    download = tmp_path / "conversation.zip"
    download.write_bytes((await server.http.get("/v1/sessions/1/recording")).content)
    assert not any(".." in name.split("/") for name in zipfile.ZipFile(download).namelist())
    model.calls.clear()
    assert (await midrun(tmp_path, "replay", download, "--out", "out")).status == 0
    lines = read_lines(tmp_path / "out/messages.jsonl")
    assert [(line["role"], line["kind"], line["error"]) for line in lines[::2]] == [
        ("customer", kind, None) for kind in ("text", "text", "voice", "document")
    ]
    assert [line["text"] for line in lines[1::2]] == ["Noted."] * 3 + ["It ships today."]
    assert 'replaces the earlier message that said "Where is order 1042?"' in model.calls[1].last
    assert "In reply to" in model.calls[2].last and "1057" in model.calls[2].last
