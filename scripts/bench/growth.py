"""Times a turn through HTTP with a thousand stored messages, and with a million."""

import asyncio
from statistics import median

from midrun import wiring
from scripts.bench.console_store import TURNS_EACH, fill
from scripts.bench.serve import http_turns
from scripts.stage import open_stage, parser, print_table

SIZE = {
    "sqlite": "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
    "postgres": "SELECT pg_database_size(current_database())",
}


async def turn_time(messages: int, on_postgres: bool) -> list[str]:
    async with open_stage(on_postgres) as stage:
        async with wiring.open_store(stage.settings) as store:
            await store.db.write(fill, messages // (2 * TURNS_EACH), TURNS_EACH)
            size = await store.db.read(lambda tx: tx.execute(SIZE[tx.dialect])[0][0])
        return [f"{messages:,}", f"{size / 1e6:,.0f}", f"{median(await http_turns(await stage.start())) * 1000:.1f}"]


async def main(postgres: bool) -> None:
    print_table(
        ["Stored messages", "Database, MB", "Median turn, ms"],
        [await turn_time(size, postgres) for size in (1000, 1_000_000)],
    )


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--postgres", action="store_true")
    asyncio.run(main(**vars(options.parse_args())))
