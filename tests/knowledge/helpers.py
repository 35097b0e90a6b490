import asyncio


async def sources(knowledge, query, limit=1):
    return [passage.source for passage in await knowledge.search(query, limit)]


async def eventually_finds(knowledge, query, expected):
    """The folder is polled, so there is no event to wait for."""
    async with asyncio.timeout(60):
        while await sources(knowledge, query) != expected:
            await asyncio.sleep(0.01)
