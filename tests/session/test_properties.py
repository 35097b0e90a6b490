"""Random arrivals, slow normalization, failures and crashes against the real router, loop and store."""

import random
import re
from dataclasses import replace
from itertools import pairwise

import pytest

from midrun.agent.session import run_transactions
from midrun.memory.values import Answer, Message
from tests.rig import KEY

KEYS = [replace(KEY, key=name) for name in "abc"]


class Storm:
    """Each model answer names the last message that it saw, and is unique, so the record shows what was stale."""

    def __init__(self, rig, seed):
        self.rig = rig
        self.random = random.Random(seed)
        self.limit = self.random.choice([1, 3, 20])
        self.sent = {key: [] for key in KEYS}
        self.unheard = []
        self.answers = 0

    async def blow(self, actions=70):
        rig, draw = self.rig, self.random
        rig.model.check_spec = False
        rig.on_tool = lambda use: use.finish("done")
        await rig.start(max_messages_per_run=self.limit)
        crash_at = draw.sample(range(actions), 2)
        for number in range(actions):
            await rig.crash() if number in crash_at else await draw.choice([self.arrive, self.hear, self.respond])()
        while self.unheard:
            await self.hear()
        rig.model.script = self.answer
        for call in rig.model.calls:
            self.answer(call)
        for key in KEYS:
            await self.arrive(key, voice=False)
        for key in KEYS:
            self.check(await rig.idle(key), await rig.history(key), self.sent[key])

    async def arrive(self, key=None, voice=None):
        key = key or self.random.choice(KEYS)
        name = f"{key.key}#{len(self.sent[key])}"
        self.sent[key].append(name)
        if self.random.random() < 0.35 if voice is None else voice:
            self.unheard.append((await self.rig.send_voice(key=key, id=name), name))
        else:
            await self.rig.send(name, key, id=name)
        if self.random.random() < 0.2:
            await self.rig.send("a repeat", key, id=self.random.choice(self.sent[key]))

    async def hear(self):
        if self.unheard:
            give, name = self.unheard.pop(self.random.randrange(len(self.unheard)))
            give(name)

    async def respond(self):
        """Answer an open call, with a message close behind or just ahead more often than not."""
        model = self.rig.model
        open_calls = lambda: [call for call in model.calls if not call.response.done()]  # noqa: E731
        try:
            call = self.random.choice(await model.until(open_calls, patience=0.1))
        except TimeoutError:
            return
        key = replace(KEY, key=last_seen(call)[0])
        outcome = self.random.choice(["answer"] * 4 + ["lookup", "cancel", "fail"])
        if self.random.random() < 0.4:
            await self.arrive(key, voice=True)
        if outcome == "answer":
            self.answer(call)
        elif outcome == "fail":
            call.fail(500, headers={"Retry-After": "0.01"})
        else:
            call.call_tools((outcome, {"order": f"{len(model.calls)}"}))
        await self.rig.db.write(lambda tx: None)

    def answer(self, call):
        self.answers += 1
        call.answer(f"answer {self.answers} through {last_seen(call)}.")

    def check(self, conversation, history, sent):
        assert [each.words for each in history if isinstance(each, Message)] == sent, "lost, doubled or reordered"
        runs = [view.run for view in conversation.runs]
        assert all(one.ended_at <= other.started_at for one, other in pairwise(runs)), "two runs at once"
        assert runs[-1].status == "completed"
        answers = [each.text for each in history if isinstance(each, Answer)]
        assert answers == [reply.body.text for reply in conversation.replies if reply.body.kind == "answer"]
        assert answers == [view.answer for view in conversation.runs if view.answer], "a draft was stored"
        assert set(re.findall(r"answer \d+ through \S+\.", repr((conversation, history)))) == set(answers)
        for view in filter(lambda view: view.answer, conversation.runs):
            read = [message for message in conversation.messages if message.run_id == view.run.id]
            assert len(read) == view.run.received_messages + 1 <= self.limit + 1
            assert view.answer.endswith(f"{read[-1].words}."), "stale answer"
            missed = [m for m in conversation.messages if m.id > read[-1].id and m.accepted_at < view.run.ended_at]
            assert not missed or len(read) > self.limit, "stale answer"
        effects = [
            use.order for use in self.rig.tools_used if use.name == "cancel" and use.caller.session == sent[0][0]
        ]
        recorded = [call for view in conversation.runs for call in view.calls if call.status in ("done", "unknown")]
        assert len(effects) <= sum(call.name == "cancel" for call in recorded), "a side effect was not recorded"


def last_seen(call):
    return re.findall(r"(?:Customer:|transcribed\]) (\w#\d+)", call.text)[-1]


@pytest.mark.parametrize("seed", range(8))
async def test_the_rules_hold(rig, seed):
    await Storm(rig, seed).blow()


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
async def test_the_rules_hold_on_postgres(rig, database_url):
    await Storm(rig, 0).blow()


async def test_it_notices_when_the_last_inbox_check_is_removed(rig, monkeypatch):
    monkeypatch.setattr(run_transactions, "_is_stale", lambda *_: False)
    storm = Storm(rig, 0)
    storm.limit = 20
    with pytest.raises(AssertionError, match="stale answer"):
        await storm.blow(140)
