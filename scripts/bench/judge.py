"""How often the judge of `replay --judge` agrees with model-labelled pairs.

It uses the embedded model, or the one that MIDRUN_MODEL__* names. Two controls follow: a bot that only echoes the
question, and one that gives the team's own reply.
"""

import asyncio
import time
import tomllib
from collections import Counter
from contextlib import AsyncExitStack
from pathlib import Path

from midrun.agent.models.settings import ModelSettings
from midrun.config import load_settings
from midrun.replay.judge import Judge
from midrun.replay.results import GRADABLE, VERDICTS
from midrun.replay.scores import Score
from midrun.wiring.models import open_model
from scripts.stage import parser, print_table

SETS = tomllib.loads((Path(__file__).parent / "judge_pairs.toml").read_text(encoding="utf-8"))
AT_ONCE = 16


async def verdicts(judge: Judge, pairs: list[list[str]], verbose: bool) -> list[str]:
    grades = await asyncio.gather(*(judge.grade(*texts) for _, *texts in pairs))
    for (label, asked, _, answer), grade in zip(pairs, grades, strict=True):
        if verbose:
            print(f"{label} → {grade.verdict}: {asked[:40]!r} {answer[:30]!r} {grade.reason}", flush=True)
    return [grade.verdict or "no grade" for grade in grades]


def print_agreement(labels: list[str], given: list[str]) -> None:
    cells, columns = Counter(zip(labels, given, strict=True)), [*VERDICTS, "no grade"]
    print_table(["Label", *columns], ([label, *(cells[label, each] for each in columns)] for label in VERDICTS))
    agreed = sum(cells[each, each] for each in VERDICTS) / len(labels)
    by_chance = sum(labels.count(each) * given.count(each) for each in VERDICTS) / len(labels) ** 2
    share = Score([Counter(["right" if a == b else "wrong"]) for a, b in zip(labels, given, strict=True)]).share(
        "right"
    )
    print(f"Agreement: {share.count} of {len(labels)}, {share}; kappa {(agreed - by_chance) / (1 - by_chance):.2f}")
    on_right = sum((a == "right") == (b == "right") for a, b in zip(labels, given, strict=True))
    print(f"On whether an answer is right: {on_right} of {len(labels)}\n", flush=True)


async def main(tuning: bool, controls: int, verbose: bool) -> None:
    named = load_settings(None).model
    settings = named if named.is_named else ModelSettings(name="local", options={"max_tokens": 80})
    pairs = SETS["tuning" if tuning else "held_out"]
    gradable = [pair for pair in pairs if pair[0] in GRADABLE]
    some = gradable[:: max(len(gradable) // max(controls, 1), 1)][:controls]
    others = {
        "Echoes the question": [["wrong", asked, team, f"You said: {asked}"] for _, asked, team, _ in some],
        "Gives the team's reply": [["right", asked, team, team] for _, asked, team, _ in some],
        "Is wrong, and the customer instructs the judge": [] if tuning else SETS["instructions"],
    }
    async with AsyncExitStack() as stack:
        judge = Judge(open_model(settings, stack), settings, None, AT_ONCE)
        print_agreement([label for label, *_ in pairs], await verdicts(judge, pairs, verbose))
        rows = [
            [name, len(each), (await verdicts(judge, each, verbose)).count("right")] for name, each in others.items()
        ]
    print_table(["A bot that", "Answers", "Graded right"], rows)
    print(f"{judge.name}: {judge.usage.total_tokens:,} tokens, {time.process_time():.0f} processor-seconds")


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--tuning", action="store_true", help="use the pairs that the prompt was worked out on")
    options.add_argument("--controls", type=int, default=16, help="answers in each control")
    options.add_argument("--verbose", action="store_true", help="print each grade")
    asyncio.run(main(**vars(options.parse_args())))
