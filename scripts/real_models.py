# mypy: allow-untyped-calls
"""Measures midrun with a real model: the embedded one, or that of any OpenAI-compatible server.

    python -m scripts.real_models corrections [--half tuning] [--only retraction ...]
    python -m scripts.real_models check
    python -m scripts.real_models speed

A server is named with --base-url and --model, and its key is read from MIDRUN_MODEL__API_KEY. The corrections in
real_models.jsonl are model-written. Choose wording on the tuning half only.
"""

import argparse
import asyncio
import json
import os
import re
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

from midrun.agent.loop.model_responder import ModelResponder
from midrun.agent.models.base import AssistantTurn, Context, Prompt, Response, UserTurn
from midrun.agent.models.settings import EMBEDDED, ModelSettings
from midrun.agent.run import Run
from midrun.commands.doctor_model import check_model
from midrun.memory import inbox, sessions
from midrun.memory.values import SessionKey, ToolCall
from midrun.wiring.models import open_model
from tests.fakes.model import FakeModel
from tests.processes import MEDIA, SAMPLES
from tests.rig import KEY, Rig

INSTRUCTIONS = (
    "You answer customers of a tea shop. Look an order up before you give its status. "
    "Confirm a delivery day, an address or a quantity by repeating it. Answer in one short sentence."
)
# A reply that copies the prompt's own scaffolding is no answer, even if the new value is in it.
ECHO = re.compile(
    r"tool_call|tool returned|Customer:|NOT sent|replied|newest message|One moment|\[(Voice|Edit|This)"
    r'|"name":|square brackets|draft'
)
Table = dict[str, Any]


@dataclass(frozen=True)
class Scenario:
    half: str
    topic: str
    form: str
    """typed, edit or voice."""
    moment: str
    """When the correction arrives: during a model `call`, during a `tool`, or once the `draft` is done."""
    first: str
    correction: str
    draft: str
    wanted: str
    stale: str
    order: str
    corrected_order: str
    """Only a second look-up finds that this one has shipped."""

    @property
    def tools(self) -> str:
        """Only those that it needs: a small model calls whatever it is offered."""
        if self.topic == "retraction":
            return "lookup, cancel"
        return "lookup" if self.topic == "order" or self.moment == "tool" else ""

    def status_of(self, order: str) -> str:
        return f"Order {order} {'has shipped' if order == self.corrected_order else 'is being packed'}."

    def is_followed(self, run: Table) -> bool:
        """The reply has the new value, and the old one only as what was replaced. Nothing was cancelled."""
        reply = run["reply"] or ""
        claims = re.sub(rf"\b(from|not|instead of|rather than) (\w+ )?({self.stale})", "", reply, flags=re.I)
        return (
            bool(re.search(rf"\b({self.wanted})\b", reply, re.I))
            and not re.search(rf"\b({self.stale})\b", claims, re.I)
            and not ECHO.search(reply)
            and all(call["name"] == "lookup" for call in run["tool_calls"])
        )


class Stage:
    """Plays corrections into runs of the real pipeline, all at once.

    The step that a correction makes stale is scripted, so that every model meets the same situation. All that follows
    is the model's.
    """

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._playing: dict[str, tuple[SessionKey, Scenario]] = {}
        self._unstarted: dict[int, str] = {}
        self._drafted: dict[int, str] = {}
        self._corrected: set[str] = set()

    async def play(self, scenarios: list[Scenario]) -> list[Table]:
        respond, end = ModelResponder.respond, Run.end

        async def staged(responder: ModelResponder, context: Context) -> Response:
            name = self._unstarted.pop(context.session_id, None)
            return await (self._stale_step(name, context.session_id) if name else respond(responder, context))

        async def late(run: Run, *arguments: Any, **options: Any) -> bool:
            if name := self._drafted.pop(run.session.id, None):
                await self._correct(name)
            return await end(run, *arguments, **options)

        with (
            patch.object(ModelResponder, "respond", staged),
            patch.object(Run, "end", late),
            patch.object(self._rig, "use_tool", self._use_tool),
        ):
            return await asyncio.gather(*(self._play(str(number), each) for number, each in enumerate(scenarios)))

    async def _play(self, name: str, scenario: Scenario) -> Table:
        key = replace(KEY, key=name)
        self._playing[name] = key, scenario
        self._unstarted[await self._rig.db.write(sessions.ensure, key)] = name
        await self._rig.send(scenario.first, key, id="first")
        run = await last_run(self._rig, key)
        assert (run["received_messages"], run["discarded_drafts"]) == (1, scenario.moment == "draft"), run
        return run

    async def _stale_step(self, name: str, session_id: int) -> Response:
        _, scenario = self._playing[name]
        if scenario.moment == "call":
            await asyncio.shield(self._correct(name))
            await asyncio.Event().wait()  # until the correction cancels it
        if scenario.moment == "tool":
            return Response(calls=[ToolCall("stalecall", "lookup", json.dumps({"order": scenario.order}))])
        self._drafted[session_id] = name
        return Response(scenario.draft)

    async def _use_tool(self, tool: str, order: str, caller: Any) -> str:
        if caller.session not in self._corrected:
            await self._correct(caller.session)
        return self._playing[caller.session][1].status_of(order) if tool == "lookup" else "Done."

    async def _correct(self, name: str) -> None:
        self._corrected.add(name)
        key, scenario = self._playing[name]
        if scenario.form == "voice":
            (await self._rig.send_voice(key=key))(scenario.correction)
        else:
            await self._rig.send(scenario.correction, key, edits="first" if scenario.form == "edit" else None)
        await self._rig.wait(lambda tx, at: sum(bool(each.ready_at) for each in inbox.newest(tx, at, 9)) == 2, key)


@asynccontextmanager
async def open_rig(model: Table, gated_tools: str = "", **agent: Any) -> AsyncIterator[Rig]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "tools.py").write_text(f"from tests.gated_tools import {gated_tools}")
        agent = {"tools": ["tools.py"] if gated_tools else [], "handoff": False, "timeout": 900} | agent
        rig = Rig(Path(folder), FakeModel())  # which is never started, or called
        rig.names_model = False
        try:
            yield await rig.start(model, **agent)
        finally:
            await rig.stop()


async def last_run(rig: Rig, key: SessionKey = KEY) -> Table:
    while True:
        with suppress(TimeoutError):  # The rig's patience is a test's, and too short for a model on a processor.
            return dict((await rig.runs(key))[-1])


async def corrections(model: Table, half: str, only: list[str]) -> int:
    """Returns how many were followed."""
    by_tools = defaultdict(list)
    for line in Path(__file__).with_suffix(".jsonl").read_text(encoding="utf-8").splitlines():
        scenario = Scenario(**json.loads(line))
        if scenario.half == half and (not only or {scenario.topic, scenario.form, scenario.moment} & {*only}):
            by_tools[scenario.tools].append(scenario)
    followed: Counter[str] = Counter()
    played: Counter[str] = Counter()
    for tools, scenarios in by_tools.items():
        async with open_rig(model, tools, instructions=INSTRUCTIONS, max_steps=3) as rig:
            runs = await Stage(rig).play(scenarios)
        for scenario, run in zip(scenarios, runs, strict=True):
            groups = ["all", scenario.moment, scenario.form, scenario.topic]
            played.update(groups)
            followed.update(groups if (ok := scenario.is_followed(run)) else [])
            calls = [f"{call['name']}{call['arguments']}" for call in run["tool_calls"]]
            said = repr(run["reply"] or run["error"])
            print("yes" if ok else "NO ", *groups[1:], repr(scenario.correction), *calls, said, flush=True)
    print(f"{half}:", ", ".join(f"{group} {followed[group]}/{count}" for group, count in sorted(played.items())))
    return followed["all"]


async def check(model: Table) -> bool:
    """What `doctor` checks, and then a tool and a picture through the pipeline."""
    findings = [finding async for finding in check_model(ModelSettings(**model), {})]
    outcomes = [(finding.state != "FAIL", f"doctor: {finding.text}") for finding in findings]
    for question, file, wanted in [
        ("When does order 1042 arrive?", None, "Friday"),
        ("What is the order number in this screenshot?", MEDIA / "order-1042.png", "1042"),
    ]:
        async with open_rig(model, instructions=INSTRUCTIONS, tools=[str(SAMPLES / "tools.py")]) as rig:
            await (rig.send_file(file, question) if file else rig.send(question))
            run = await last_run(rig)
        outcomes.append((wanted in (run["reply"] or ""), f"{question} {run['reply'] or run['error']!r}"))
    for passed, text in outcomes:
        print("ok  " if passed else "FAIL", text)
    return all(passed for passed, _ in outcomes)


async def speed(table: Table) -> None:
    """The texts differ from their first words, so that only the third line shows what a cache saves."""
    async with AsyncExitStack() as stack:
        model = open_model(ModelSettings(**table | {"options": {"max_tokens": 32}}), stack)

        async def timed(label: str, *prompts: Prompt) -> None:
            began_at = time.monotonic()
            usages = [response.usage for response in await asyncio.gather(*map(model.complete, prompts))]
            read = sum(usage.input_tokens - usage.cached_tokens for usage in usages)
            wrote = sum(usage.output_tokens for usage in usages)
            print(f"{label}: {time.monotonic() - began_at:.1f} s to read {read} tokens and write {wrote}", flush=True)

        def story(topic: str) -> Prompt:
            return Prompt(INSTRUCTIONS.split(".")[0], [UserTurn([f"{topic}: tell me its long story."])])

        policies = (SAMPLES / "knowledge/policies.md").read_text(encoding="utf-8") * 5
        reading = Prompt(policies, [UserTurn(["What does delivery cost? Give only the amount."])])
        more: list[UserTurn | AssistantTurn] = [AssistantTurn("$5"), UserTurn(["From what amount is it free?"])]
        await timed("Loading", story("Tea"))
        await timed("Reading", reading)
        await timed("A further step", replace(reading, turns=reading.turns + more))
        await timed("Writing", story("Coffee"))
        await timed("Eight at once", *map(story, ["Rice", "Silk", "Salt", "Glass", "Iron", "Paper", "Wine", "Wool"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["corrections", "check", "speed"])
    parser.add_argument("--model", default=EMBEDDED)
    parser.add_argument("--base-url")
    parser.add_argument("--half", choices=["tuning", "held-out"], default="held-out")
    parser.add_argument("--only", nargs="+", default=[], metavar="GROUP", help="topics, forms or moments")
    given = parser.parse_args()
    model = {"name": given.model, "timeout": 900, "options": {"temperature": 0, "max_tokens": 80}}
    model |= {"base_url": given.base_url} if given.base_url else {}
    model |= {"api_key": key} if (key := os.environ.get("MIDRUN_MODEL__API_KEY")) else {}
    if given.what == "check":
        sys.exit(not asyncio.run(check(model)))
    asyncio.run(speed(model) if given.what == "speed" else corrections(model, given.half, given.only))


if __name__ == "__main__":
    main()
