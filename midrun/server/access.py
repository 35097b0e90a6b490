"""Who may call a route: the holder of the API token, or an operator, by token or by sign-in."""

from typing import Annotated
from urllib.parse import urlencode

from fastapi import Depends, HTTPException, Request

from midrun.intake.web import CHALLENGE, bearer_token, require_token
from midrun.memory import operators
from midrun.memory.operators import hashed
from midrun.server.site import site_of

COOKIE = "midrun"
SIGN_IN_PATH = "/sign-in"


def cookie_hash(cookie: str) -> str:
    """Hashed apart from a link's code, which lies in the same table, so that neither passes for the other."""
    return hashed(f"cookie {cookie}")


async def caller(request: Request) -> str | None:
    """The store is asked each time, so that a revocation holds at once in every process."""
    site = site_of(request)
    if token := bearer_token(request):
        return await site.db.read(operators.holder, hashed(token), hashed(site.token))
    if cookie := request.cookies.get(COOKIE):
        return await site.db.read(operators.signed_in, cookie_hash(cookie), hashed(site.token))
    return None


async def require_api_token(request: Request) -> None:
    require_token(request, site_of(request).token)


async def require_operator(request: Request) -> str:
    """A browser that opens a page is sent to sign in, and anything else is refused."""
    if name := await caller(request):
        return name
    if request.method == "GET" and "text/html" in request.headers.get("accept", ""):
        wanted = request.scope["path"] + (f"?{query}" if (query := request.url.query) else "")
        location = SIGN_IN_PATH if wanted == "/" else f"{SIGN_IN_PATH}?{urlencode({'next': wanted})}"
        raise HTTPException(303, "Sign in first.", {"Location": location})
    raise HTTPException(401, "Sign in, or send a token as `Authorization: Bearer TOKEN`.", CHALLENGE)


Operator = Annotated[str, Depends(require_operator)]
