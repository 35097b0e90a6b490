"""Who may call a route."""

import hmac

from fastapi import HTTPException, Request

from midrun.server.site import site_of


def same_secret(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())


def bearer_token(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


async def require_api_token(request: Request) -> None:
    if not same_secret(bearer_token(request), site_of(request).token):
        raise HTTPException(401, "Send the API token as `Authorization: Bearer TOKEN`.", {"WWW-Authenticate": "Bearer"})
