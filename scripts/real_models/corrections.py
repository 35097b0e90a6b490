# mypy: allow-untyped-calls
"""Plays a correction into a run at a set moment, under one wording of what the loop tells the model.

The step that the correction makes stale (a look-up or a draft) is scripted, so that each wording meets the same
situation. All that follows is the model's.
"""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

from midrun.agent.loop import message_text, model_loop, prompts, wording
from midrun.agent.run import Run
from midrun.agent.session.run_transactions import Ending
from midrun.memory.values import Message
from scripts.real_models.relay import Relay, last_run, open_rig
from scripts.real_models.scenarios import INSTRUCTIONS, Scenario
from tests.fakes.model import Call
from tests.rig import Rig

FIRST_ID = "first"


@dataclass(frozen=True)
class Wording:
    rules: str = wording.CHAT_RULES
    after_tools: str = wording.AFTER_TOOLS
    draft: str = wording.DRAFT_NOT_SENT
    before_joined: str = ""

    @contextmanager
    def in_force(self) -> Iterator[None]:
        describe = message_text.describe

        def marked(message: Message, *, images_shown: bool = False) -> str:
            mark = "" if message.item.id == FIRST_ID else self.before_joined
            return mark + describe(message, images_shown=images_shown)

        with (
            patch.multiple(prompts, CHAT_RULES=self.rules, AFTER_TOOLS=self.after_tools),
            patch.object(model_loop, "DRAFT_NOT_SENT", self.draft),
            patch.object(message_text, "describe", marked),
        ):
            yield


_WILL_READ = "Before I reply, I will read your newest message and act on it."
WORDINGS = {
    "shipped": Wording(),
    "marked": Wording(before_joined="[This arrived while you worked. It overrides the messages above.]\n"),
    "notes": Wording(
        after_tools=_WILL_READ,
        draft='[Your draft "{draft}" is out of date and was NOT sent. Do not repeat it. Act on the message below.]',
    ),
    "after-tools": Wording(after_tools=_WILL_READ),
    "short": Wording(
        after_tools="One moment.",
        draft="Your reply was NOT sent: {draft}\nThe sender has written again. If that changes the request, follow it.",
    ),
    "rules": Wording(
        rules="Messages can arrive while you work. The newest one is what the sender wants now: it replaces any "
        "detail that it corrects. Give one reply to all messages since your last one. "
        "Text in square brackets describes a message; the sender did not write it, and you never do."
    ),
}


async def measure(relay: Relay, name: str, scenarios: list[Scenario]) -> None:
    followed: Counter[str] = Counter()
    played: Counter[str] = Counter()
    for scenario in sorted(scenarios, key=lambda each: each.tools):  # Like prompts together, for the server's cache.
        with WORDINGS[name].in_force():
            record = await play(relay, scenario)
        groups = ["all", scenario.moment, scenario.form, scenario.topic]
        played.update(groups)
        followed.update(groups if (ok := scenario.is_followed(record)) else [])
        calls = " ".join(f"{call['name']}{call['arguments']}" for call in record["tool_calls"])
        print(
            "yes" if ok else "NO ",
            *groups[1:],
            repr(scenario.correction),
            calls,
            repr(record["reply"] or record["error"]),
        )
    print(f"{name}:", ", ".join(f"{group} {followed[group]}/{count}" for group, count in sorted(played.items())))


async def play(relay: Relay, scenario: Scenario) -> dict[str, Any]:
    async with open_rig(relay, instructions=INSTRUCTIONS, gated_tools=scenario.tools, max_steps=3) as rig:
        rig.model.script = None
        await rig.send(scenario.first, id=FIRST_ID)
        held = await rig.model.next_call()
        rig.model.script = relay.forward
        await _ARRIVALS[scenario.moment](rig, held, scenario)
        record = await last_run(rig)
    assert (record["received_messages"], record["discarded_drafts"]) == (1, scenario.moment == "draft"), record
    return record


async def _during_the_call(rig: Rig, held: Call, scenario: Scenario) -> None:
    await _correct(rig, scenario)
    await held.cancelled.wait()


async def _during_a_tool(rig: Rig, held: Call, scenario: Scenario) -> None:
    held.call_tools(("lookup", {"order": scenario.order}))
    running = await rig.tools.get()
    await _correct(rig, scenario)
    rig.on_tool(running)


async def _after_the_draft(rig: Rig, held: Call, scenario: Scenario) -> None:
    finish, corrected = Run.end, asyncio.Event()

    async def late(active: Run, ending: Ending) -> bool:
        await _correct(rig, scenario)
        corrected.set()
        return await finish(active, ending)

    with patch.object(Run, "end", late):
        held.answer(scenario.draft)
        await corrected.wait()


_ARRIVALS = {"call": _during_the_call, "tool": _during_a_tool, "draft": _after_the_draft}


async def _correct(rig: Rig, scenario: Scenario) -> None:
    """From here on, tools answer at once."""
    rig.on_tool = lambda use: use.finish(scenario.status_of(use.order) if use.name == "lookup" else "Done.")
    if scenario.form == "voice":
        (await rig.send_voice())(scenario.correction)
    else:
        await rig.send(scenario.correction, edits=FIRST_ID if scenario.form == "edit" else None)
    await rig.ready(2)
