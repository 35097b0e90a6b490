"""The web application: its routes, and what holds for all of them."""

import logging

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import ClientDisconnect

from midrun.common.trouble import Trouble
from midrun.intake.channels import CHANNELS
from midrun.intake.open_router import OpenRouter
from midrun.intake.web import JSON_BYTES, bearer_token, same_secret
from midrun.server import metrics
from midrun.server.console import routes as console
from midrun.server.guard import Guard
from midrun.server.site import Site, site_of

log = logging.getLogger("midrun.http")


def create_app(site: Site) -> FastAPI:
    app = FastAPI(
        title="midrun",
        version="1",
        docs_url=None,
        redoc_url=None,
        openapi_url=None,
        # Its own spans and logs hold URLs, with session names and sign-in codes, and the texts of exceptions.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.site = site
    open_routers = []
    for name, kind in CHANNELS.items():  # First, since routes are tried in order.
        channels = {channel.agent: channel for channel in site.pipeline.channels if channel.name == name}
        if channels and (router := kind.routes(channels, site.services)):
            app.include_router(router)
            open_routers += [router] if isinstance(router, OpenRouter) else []
    console.add_to(app)
    app.include_router(metrics.router, tags=["Monitoring"])
    app.get("/healthz", tags=["Monitoring"])(check_health)
    app.get("/readyz", tags=["Monitoring"])(check_readiness)
    app.add_middleware(
        RequestBodyLimitMiddleware, max_body_size=site.settings.http.max_upload_mb * 1_000_000 + JSON_BYTES
    )
    app.add_middleware(Guard, open_routers)
    app.add_exception_handler(Trouble, _refuse_unstored)
    app.add_exception_handler(ClientDisconnect, _ignore)
    return app


async def check_health() -> dict[str, str]:
    """Answers while the server runs. It needs no token."""
    return {"status": "ok"}


async def check_readiness(request: Request) -> JSONResponse:
    """Say which dependencies are `down`, `since` when, and the `cause`. Without a token, give only the `status`.

    It answers 503 only while messages cannot be stored. During any other outage they are accepted, and wait.
    """
    site = site_of(request)
    outages = await site.pipeline.health.outages()
    can_store = all(down.dependency != site.db.breaker.name for down in outages)
    body: dict[str, object] = {"status": "unavailable" if not can_store else "degraded" if outages else "ok"}
    if same_secret(bearer_token(request), site.token):
        body["down"] = [vars(down) for down in outages]
    return JSONResponse(body, 200 if can_store else 503)


async def _refuse_unstored(request: Request, error: Exception) -> Response:
    log.error("%s", error)
    return JSONResponse(
        {"detail": "midrun cannot use its store or the channel at the moment, and nothing was accepted. Try again."},
        503,
        {"Retry-After": "5"},
    )


async def _ignore(request: Request, error: Exception) -> Response:
    return Response(status_code=400)
