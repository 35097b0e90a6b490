"""midrun inside a FastAPI application: `uvicorn in_fastapi:api`. Its API and console are under /support."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI
from plain_function import answer

import midrun

support = midrun.App(agent=answer)


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with support:
        yield


api = FastAPI(lifespan=lifespan)
api.mount("/support", support.asgi)  # The token is http.token, or else in .midrun/http-token.


@api.post("/orders/{order_id}/shipped")
async def shipped(order_id: int, session: str) -> None:
    """One of the application's own routes, which tells the customer."""
    await support.notify(session, f"Order {order_id} has shipped.", id=f"shipped-{order_id}")
