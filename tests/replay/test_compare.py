"""`--compare` pairs answers by the messages that they answer."""

import json
import random
from unittest.mock import Mock

import pytest

from midrun.errors import UserError
from midrun.memory.values import Content, RunLog
from midrun.memory.views import Conversation, RunView
from midrun.replay.compare import Earlier
from midrun.replay.results import Played, PlayedLine
from tests.fakes.model import echo
from tests.processes import midrun, write_lines


async def test_an_agent_that_is_only_slower_shows_only_the_answers_that_differ(replay, model):
    def answer(call):
        call.answer(f"About {call.last.split()[-1]}")

    lines = [
        {"at": 0, "text": "one"},
        {"at": 1, "text": "two"},
        *({"at": 99 * n, "text": f"n{n}"} for n in range(1, 9)),
    ]
    model.script = answer
    assert len((await replay(*lines)).runs) == 10
    # The first call now lasts until the second message cancels it, and so every later run has another number.
    model.script = lambda call: None if call.last.endswith("one") else answer(call)
    result = await replay(arguments=["--compare", "out"])
    assert len(result.runs) == 9
    assert "  - About one\n\nAbout two\n  + About two\n1 answer changed." in result.out


async def test_a_changed_answer_is_shown_and_a_line_put_before_it_is_only_new(replay, model):
    await replay({"session": "same", "at": 99, "text": "a"}, {"session": "differs", "text": "b"})
    model.script = lambda call: (
        call.answer("New") if call.last.endswith("b") else call.answer(f"You said: {call.last[-1]}")
    )
    before = [{"session": "same", "at": 0, "text": "z"}, {"session": "same", "at": 99, "text": "a"}]
    result = await replay(*before, {"session": "differs", "text": "b"}, arguments=["--compare", "out"])
    assert "Changed: differs, run 1\n  - You said: b\n  + New\n1 answer changed." in result.out
    assert "0 conversations, and 1 answer in other" in result.out


async def test_namesakes_that_swap_places_are_known_by_their_chat_ids(tmp_path, replay, model):
    model.script = echo

    async def play(*ids, arguments=()):
        def chat(number):
            message = {"id": 1, "date": "2026-01-01T10:00:00", "from": "Ann", "from_id": f"user{number}"}
            return {
                "name": "Ann",
                "type": "personal_chat",
                "id": number,
                "messages": [message | {"text": f"n{number}"}],
            }

        (tmp_path / "result.json").write_text(json.dumps({"chats": {"list": [*map(chat, ids)]}}))
        return await midrun(tmp_path, "replay", "result.json", *arguments)

    await play(1, 2)
    assert "0 answers changed.\nNew: Ann\n" in (await play(3, 2, 1, arguments=["--compare", "midrun-out"])).out


def played_in(groups, answers):
    """A conversation whose runs answer these groups of messages."""
    lines, runs = [], []
    for run_id, group in enumerate(groups, 1):
        lines += [PlayedLine(f"m{each}", 0, 0, "", "customer", "", Content(), run_id=run_id) for each in group]
        run = Mock(id=run_id, log=RunLog(), status="completed", received_messages=0, ended_at=None, error=None)
        runs.append(RunView(run, [], answers[group[-1]]))
    return Played("a.jsonl", "chat", None, lines, Conversation(None, [], runs, []))


@pytest.mark.parametrize("seed", range(10))
def test_however_messages_fall_into_runs_only_the_burst_whose_answer_differs_is_changed(tmp_path, seed):
    chance = random.Random(seed)
    bursts = [range(start, start + chance.randint(1, 5)) for start in range(0, 100, 10)]

    def any_grouping():
        groups = []
        for burst in bursts:
            for each in burst:
                groups += [[]] * (each == burst[0] or chance.random() < 0.5)
                groups[-1] = [*groups[-1], each]
        return groups

    answers = {each: f"Answer {burst[0]}" for burst in bursts for each in burst}
    write_lines(tmp_path / "runs.jsonl", *played_in(any_grouping(), answers).run_records({}))
    changed = chance.choice(bursts)
    now = played_in(any_grouping(), answers | dict.fromkeys(changed, "Other"))
    changes = Earlier(tmp_path).compare(now, []).changes
    assert {(change.before, change.after) for change in changes} == {(f"Answer {changed[0]}", "Other")}


def test_results_that_do_not_name_their_messages_are_refused(tmp_path):
    write_lines(tmp_path / "runs.jsonl", {"session": "a", "reply": "Hi", "recording": "a.jsonl"})
    with pytest.raises(UserError, match="does not say which messages"):
        Earlier(tmp_path)
