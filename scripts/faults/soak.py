"""Runs `midrun serve` under mixed traffic with a flaky model and a flaky Telegram, and watches what it holds."""

import asyncio
import re
import sys
import time
from typing import Any

from scripts.faults.traffic import Traffic
from scripts.faults.verdict import judge
from scripts.stage import open_stage, parser, print_table
from tests.fakes.telegram import Refusal
from tests.serve.helpers import free_port

GAUGES = {"Memory, MB": "process_resident_memory_bytes", "Open files": "process_open_fds", "Tasks": "midrun_tasks"}
SAMPLES = 10


async def soak(minutes: float, postgres: bool) -> list[str]:
    async with open_stage(postgres) as stage:
        port = free_port()
        traffic = Traffic(stage, 100, 1, lambda: [f"http://127.0.0.1:{port}"])
        await traffic.set_up()
        server = await stage.start(MIDRUN_MODEL__TIMEOUT="3", MIDRUN_HTTP__PORT=str(port))
        await traffic.warm_up(server)
        draw = traffic.random

        async def flaky_model(call: Any) -> None:
            if (luck := draw.random()) < 0.06:
                call.fail(draw.choice([429, 500, 503]))
            elif luck < 0.08:
                call.raw({"choices": []})
            elif luck > 0.09:  # In between, it hangs.
                await traffic.respond(call)

        async def flaky_telegram(_: object) -> None:
            stage.telegram.requests.clear()
            if draw.random() < 0.05:
                raise draw.choice([Refusal(502, "Bad Gateway"), Refusal(429, "Too Many Requests", retry_after=1)])

        stage.model.script = flaky_model
        stage.telegram.before = dict.fromkeys(["getUpdates", "getFile", "download", "sendMessage"], flaky_telegram)
        stage.telegram.lose_responses = lambda _: draw.random() < 0.01
        began = time.monotonic()
        flowing = asyncio.create_task(traffic.flow(10, lambda: time.monotonic() > began + minutes * 60))
        rows = []
        for sample in range(1, SAMPLES + 1):
            await asyncio.sleep(began + minutes * 60 * sample / SAMPLES - time.monotonic())
            metrics = dict(re.findall(r"^(\w+) (\S+)$", (await server.http.get("/metrics")).text, re.MULTILINE))
            values = [float(metrics[name]) / (1e6 if name.endswith("bytes") else 1) for name in GAUGES.values()]
            rows.append([f"{minutes * sample / SAMPLES:g}", traffic.count, *map(round, values)])
        await flowing
        print_table(["Minute", "Messages", *GAUGES], rows)
        return await judge(stage, traffic, runs_may_fail=True)


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--minutes", type=float, default=20)
    options.add_argument("--postgres", action="store_true")
    sys.exit(bool(asyncio.run(soak(**vars(options.parse_args())))))
