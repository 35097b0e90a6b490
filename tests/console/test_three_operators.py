"""Three operators act at random on 60 conversations, on pages that are out of date, while customers write."""

import asyncio
import itertools
import random
import re
from collections import Counter, defaultdict

import pytest

from midrun.memory import outbox
from tests.console.desk import key_of

CHATS = [f"chat-{number}" for number in range(60)]
ROUNDS, STEPS = 6, 25
ACTIONS = ["take-over", "replies", "replies", "hand-back", "hand-back", "assign", "dismiss"]


class Shift:
    """Each text is a word of its own, so that what a person had seen can be told from what they were shown."""

    def __init__(self, desk, seed):
        self.desk = desk
        self.dice = random.Random(seed)
        self.words = (f"w{number}w" for number in itertools.count())
        self.shown = defaultdict(set)  # by operator and chat
        self.knew = {}  # by reply: all that its author had been shown
        self.settled = set()  # what a person had before them when they began a reply, or confirmed a dismissal
        self.tally = Counter()
        self.busy = CHATS

    async def agent(self, call):
        await asyncio.sleep(self.dice.random() / 50)
        luck, word = self.dice.random(), next(self.words)
        self.knew[word] = set(re.findall(r"w\d+w", call.text))
        if luck < 0.2 and call.messages[-1]["role"] == "user":
            call.call_tools(("hand_to_person", {"summary": "Asks for a person."}))
        else:
            call.answer("" if "fail" in call.last else word)

    async def customers(self):
        for _ in range(STEPS):
            chat, word = self.dice.choice(self.busy), next(self.words)
            edits = f"{chat}-first" if self.dice.random() < 0.15 else None
            await self.desk.write(word + " fail" * (self.dice.random() < 0.15), chat, edits=edits)
            await self.desk.rig.db.write(
                outbox.collect, outbox.mailbox("default", "live", "rig", self.dice.choice(self.busy)), 0
            )

    async def operator(self, person, colleagues):
        for _ in range(STEPS):
            chat = self.dice.choice(self.busy)
            if chat not in person.seen or self.dice.random() < 0.5:
                found = await person.look(chat)
                self.shown[person.name, chat] |= {
                    each["text"].split()[0] for each in found["messages"] + found["replies"]
                }
            await self.act(person, chat, self.dice.choice(ACTIONS), self.dice.choice(colleagues))

    async def act(self, person, chat, action, colleague):
        word = next(self.words) if action == "replies" else None
        query = {"to": colleague} if action == "assign" else {}
        knows = set(basis := self.shown[person.name, chat])
        while (response := await person.attempt(action, chat, word, **query)).status_code == 409:
            self.tally["asked"] += 1
            if self.dice.random() < 0.5:
                return
            knows |= set(re.findall(r"w\d+w", response.json()["detail"]))
            query["despite"] = response.json()["despite"]
        assert response.is_success, response.text
        self.tally[action] += 1
        if word:
            self.knew[word] = knows
            self.settled |= basis
        elif action == "dismiss" and "despite" in query:
            self.settled |= knows

    async def check(self, chat):
        await self.desk.settle(chat)
        found = await self.desk.rig.conversation(key_of(chat))
        sent = [each.body for each in found.replies if each.state != "cancelled" and each.body.kind != "notice"]
        for earlier, later in itertools.pairwise(sent):
            if earlier.author != later.author:
                assert earlier.text in self.knew[later.text], f"{chat}: {later} was sent unawares of {earlier}"
        last = [each for each in found.messages if each.item.role == "customer"][-1].item.text.split()[0]
        is_answered = last in self.settled or any(last in self.knew[each.text] for each in sent if not each.author)
        self.tally["owed"] += not is_answered
        assert is_answered or found.session.flagged_at, f"{chat}: {last} has no answer, and is not waiting"


@pytest.mark.both_databases
@pytest.mark.parametrize("seed", [1])
async def test_no_customer_is_left_unflagged_or_answered_twice_unawares(desk, model, seed):
    shift = Shift(desk, seed)
    model.script, model.check_spec = shift.agent, False
    await desk.start()
    names = ["Morning", "Evening", "Night"]
    people = [await desk.hire(name) for name in names]
    await asyncio.gather(*(desk.write(next(shift.words), chat, id=f"{chat}-first") for chat in CHATS))
    for number in range(ROUNDS):
        shift.busy = CHATS[number::ROUNDS]  # Few at a time, so that people meet.
        await asyncio.gather(shift.customers(), *(shift.operator(each, names) for each in people))
        await desk.admin.http.delete("/v1/operators", params={"name": names[number % 3]})
        people[number % 3] = await desk.hire(names[number % 3])
        for chat in shift.busy:
            await shift.check(chat)
    for chat in CHATS:
        await shift.check(chat)
    assert all(shift.tally[each] for each in [*ACTIONS, "asked", "owed"]), shift.tally
