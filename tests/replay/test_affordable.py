"""`--sample`, `--since`, `--until` and `--estimate`."""

import json
import re
from pathlib import Path

import pytest

from midrun.agent.text import tokens_in
from midrun.errors import UserError
from midrun.intake.recordings.values import Line, RecordedChat
from midrun.replay.selection import Selection, read_bound
from tests.processes import write_config


def chat(name, *lines):
    return RecordedChat(Path("a.jsonl"), name, lambda: [Line(str(at), at, 0, role=role) for at, role in lines])


def test_a_sample_is_seeded_and_outlasts_a_new_order():
    chats = [chat(f"s{number}") for number in range(200)]
    first, reordered, other = (
        [each.session for each in Selection(sample=20, seed=seed).of(some)[0]]
        for some, seed in [(chats, 0), (chats[::-1], 0), (chats, 1)]
    )
    assert (len(first), first[::-1], len({*first} & {*other}) < 10) == (20, reordered, True)


def test_dates_keep_the_questions_of_those_days_with_the_teams_later_replies():
    days = ["02-28T23:59", "03-01T00:01", "03-01T00:30+05:00", "03-31T23:59", "04-01T09:00", "04-02T09:00"]
    roles = ["customer", "team", "customer", "customer", "team", "customer"]
    dated = chat("dated", *zip((f"2025-{day}" for day in days), roles, strict=True))
    selection = Selection(read_bound("--since", "2025-03-01", None), read_bound("--until", "31.03.2025", None))
    [kept], [remark] = selection.of([dated, chat("undated", (5, "customer"))])
    assert [line.at[5:] for line in kept.load()] == days[2:5]
    assert remark == "Within the dates: 1 of 2 conversations. 1 conversation had no dates."


@pytest.mark.parametrize("text", ["yesterday", "2025", "2025-03", "March 2025", "9:30", "03/04/2025", "2025-02-30"])
def test_what_is_not_one_day_is_refused(text):
    with pytest.raises(UserError, match="--since"):
        read_bound("--since", text, None)


async def test_an_estimate_calls_no_model_and_comes_near_the_replay(replay, model, tmp_path):
    price = {"input": 1000, "output": 0}
    write_config(tmp_path, model={"base_url": model.base_url, "price": price}, agents={"default": {"handoff": False}})
    texts = ["Where is my order, which I placed last week?", "It left our warehouse today, and comes on Friday."]
    lines = [
        {"session": name, "at": f"2025-03-0{day}T09:0{at}", "role": role, "text": texts[at]}
        for name in range(9)
        for day in (1, 2, 3, 4)
        for at, role in enumerate(["customer", "team"])
    ]
    chosen = ["--sample", 5, "--since", "2025-03-02"]
    result = await replay(*lines, arguments=[*chosen, "--estimate", "--judge"])
    assert (result.status, model.calls, (tmp_path / "out").exists()) == (0, [], False)
    assert "Judge: 15 to 30 model calls" in result.out and "Time: " in result.out
    tokens = int(re.search(r"Agent: 15 model calls, ([\d,]+) tokens in", result.out)[1].replace(",", ""))
    assert float(re.search(r"Money: ([\d.]+)", result.out)[1]) > tokens / 1000

    await replay(arguments=chosen)
    sent = sum(tokens_in(json.dumps([each["content"] for each in call.messages])) for call in model.calls)
    assert (len(model.calls), tokens) == (15, pytest.approx(sent, rel=0.25))
