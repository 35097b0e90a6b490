"""Kills `midrun serve` on SQLite at random moments under mixed traffic on every channel, and checks the outcome."""

import asyncio
import sys
import time

from midrun.agent.crash_loops import GIVE_UP_AFTER
from scripts.faults.traffic import Traffic
from scripts.faults.verdict import judge
from scripts.stage import Stage, open_stage, parser
from tests.serve.helpers import free_port, stored

MESSAGES_A_SECOND = 12
DURING_START_UP = 0.1
SUSPECT_SECONDS = 20


async def crash_run(kills: int, seed: int = 1, handler: bool = False, approvals: bool = False) -> list[str]:
    async with open_stage() as stage:
        port = free_port()
        traffic = Traffic(stage, 60, seed, lambda: [f"http://127.0.0.1:{port}"])
        await traffic.set_up(handler=handler, approvals=approvals)
        server = await stage.start(MIDRUN_HTTP__PORT=str(port))
        await traffic.warm_up(server)

        async def kill_again_and_again() -> None:
            for _ in range(kills):
                await asyncio.sleep(traffic.random.uniform(0, 2))
                await _let_suspects_pass(stage)
                await server.kill()
                await (server.spawn() if traffic.random.random() < DURING_START_UP else server.start())

        killing = asyncio.create_task(kill_again_and_again())
        await traffic.flow(MESSAGES_A_SECOND, killing.done)
        await killing
        print(f"Killed {kills} times.")
        return await judge(stage, traffic)


async def _let_suspects_pass(stage: Stage) -> None:
    """Work that is interrupted five times running is given up by design. On a slow machine, mere bad luck does that."""
    near = f"attempts >= {GIVE_UP_AFTER - 1}"
    sql = f"""SELECT 1 FROM runs WHERE ended_at IS NULL AND {near}
              UNION SELECT 1 FROM inbox WHERE state = 'pending' AND {near}"""
    deadline = time.monotonic() + SUSPECT_SECONDS
    while stored(stage.folder, sql) and time.monotonic() < deadline:
        await asyncio.sleep(0.2)


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--kills", type=int, default=200)
    options.add_argument("--seed", type=int, default=1)
    options.add_argument("--handler", action="store_true", help="a user's function is the agent")
    options.add_argument("--approvals", action="store_true", help="each side effect waits for a person")
    sys.exit(bool(asyncio.run(crash_run(**vars(options.parse_args())))))
