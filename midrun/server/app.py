"""The web application: its routes, and what holds for all of them."""

import logging

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import ClientDisconnect

from memory.database import StoreError
from midrun.server import api, metrics, webhook
from midrun.server.site import Site
from midrun.server.uploads import JSON_BYTES

log = logging.getLogger("midrun.http")


def create_app(site: Site) -> FastAPI:
    app = FastAPI(title="midrun", version="1", docs_url=None, redoc_url=None, openapi_url=None)
    app.state.site = site
    for router in (api.router, webhook.router, metrics.router):
        app.include_router(router)
    app.get("/healthz")(check_health)
    app.add_middleware(
        RequestBodyLimitMiddleware, max_body_size=site.settings.http.max_upload_mb * 1_000_000 + JSON_BYTES
    )
    app.add_exception_handler(StoreError, _refuse_unstored)
    app.add_exception_handler(ClientDisconnect, _ignore)
    return app


async def check_health() -> dict[str, str]:
    """Answers while the server runs. It needs no token."""
    return {"status": "ok"}


async def _refuse_unstored(request: Request, error: Exception) -> Response:
    log.error("%s", error)
    return JSONResponse(
        {"detail": "The store is unavailable, and nothing was accepted. Try again."},
        503,
        {"Retry-After": "5"},
    )


async def _ignore(request: Request, error: Exception) -> Response:
    return Response(status_code=400)
