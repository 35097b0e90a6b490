"""Who may call a route: the holder of the API token, or an operator, by token or by sign-in."""

from typing import Annotated
from urllib.parse import quote, urlencode

from fastapi import Depends, HTTPException, Request

from midrun.intake.web import CHALLENGE, bearer_token, require_token
from midrun.memory import operators
from midrun.memory.operators import Member, hashed
from midrun.server.site import site_of

COOKIE = "midrun"
SIGN_IN_PATH = "/sign-in"


def root_of(request: Request) -> str:
    """The path that midrun is mounted at. Empty under `serve`."""
    return quote(request.scope.get("root_path", ""))


def wants_page(request: Request) -> bool:
    return request.method == "GET" and "text/html" in request.headers.get("accept", "")


def cookie_hash(cookie: str) -> str:
    """Hashed apart from a link's code, which lies in the same table, so that neither passes for the other."""
    return hashed(f"cookie {cookie}")


async def caller(request: Request) -> Member | None:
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
    if member := await caller(request):
        request.state.member = member
        return member.name
    if wants_page(request):
        root, query = root_of(request), request.url.query
        wanted = quote(request.scope["path"]).removeprefix(root) + (f"?{query}" if query else "")
        location = root + SIGN_IN_PATH + ("" if wanted == "/" else f"?{urlencode({'next': wanted})}")
        raise HTTPException(303, "Sign in first.", {"Location": location})
    raise HTTPException(401, "Sign in, or send a token as `Authorization: Bearer TOKEN`.", CHALLENGE)


Operator = Annotated[str, Depends(require_operator)]


def member_of(request: Request) -> Member:
    """For a route that requires an operator."""
    member: Member = request.state.member
    return member


async def require_admin(request: Request, operator: Operator) -> None:
    if member_of(request).role != "admin":
        raise HTTPException(403, "Only an admin can manage operators.")
