"""Signing in, with a token or with the one-time link that `serve` prints."""

import re
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import RedirectResponse

from midrun.intake.web import read_json
from midrun.memory import operators
from midrun.memory.operators import hashed
from midrun.server.access import COOKIE, SIGN_IN_PATH, caller, cookie_hash, require_operator, root_of
from midrun.server.console.pages import page
from midrun.server.site import Site, site_of

SIGN_IN_SECONDS = 14 * 86400
LINK_MINUTES = 30

# A path of this site. To a browser, "//host" and "/\host" are another.
_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")

Wanted = Annotated[str, Query(alias="next")]

router = APIRouter(include_in_schema=False)


async def one_time_link(site: Site) -> str:
    """A path that signs one browser in as the API token's holder. Unlike the token, it may end up in a log."""
    code = operators.new_secret()
    await site.db.write(operators.sign_in, _code_hash(code), hashed(site.token), LINK_MINUTES * 60)
    return f"{SIGN_IN_PATH}?code={code}"


@router.get(SIGN_IN_PATH)
async def show_sign_in(request: Request, code: str = "", wanted: Wanted = "/") -> Response:
    site = site_of(request)
    if code:
        has_customers = any(channel.capabilities.pushes for channel in site.pipeline.channels)
        wanted = "/" if has_customers else "/playground"
        if await site.db.write(operators.sign_out, _code_hash(code)) == hashed(site.token):
            return await _admit(request, site.token, wanted)
    if await caller(request):
        return _go_to(request, wanted)
    return _form(request, wanted, "That link has been used, or has expired." if code else "")


@router.post(SIGN_IN_PATH)
async def sign_in(request: Request, wanted: Wanted = "/") -> Response:
    site = site_of(request)
    # Not `request.form()`, which would let anybody upload a file.
    token = dict(parse_qsl((await read_json(request)).decode(errors="replace"))).get("token", "").strip()
    if await site.db.read(operators.holder, hashed(token), hashed(site.token)):
        return await _admit(request, token, wanted)
    return _form(request, wanted, "That token is not known. It may have been revoked.")


@router.post("/sign-out", dependencies=[Depends(require_operator)])
async def sign_out(request: Request) -> Response:
    await site_of(request).db.write(operators.sign_out, cookie_hash(request.cookies.get(COOKIE, "")))
    response = _go_to(request, SIGN_IN_PATH)
    response.delete_cookie(COOKIE, root_of(request) or "/", httponly=True)
    return response


async def _admit(request: Request, token: str, wanted: str) -> Response:
    cookie = operators.new_secret()
    await site_of(request).db.write(operators.sign_in, cookie_hash(cookie), hashed(token), SIGN_IN_SECONDS)
    # Behind a proxy that ends TLS, the browser's own word for where it is may be the only sign.
    is_https = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    response = _go_to(request, wanted)
    response.set_cookie(
        COOKIE, cookie, SIGN_IN_SECONDS, path=root_of(request) or "/", secure=is_https, httponly=True, samesite="lax"
    )
    return response


def _go_to(request: Request, path: str) -> Response:
    return RedirectResponse(root_of(request) + (path if _OWN_PAGE.fullmatch(path) else "/"), 303)


def _form(request: Request, wanted: str, problem: str) -> Response:
    return page(request, "sign_in.html", 401 if problem else 200, wanted=wanted, problem=problem)


def _code_hash(code: str) -> str:
    return hashed(f"code {code}")
