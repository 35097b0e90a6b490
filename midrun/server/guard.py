"""What holds for every request: other origins are kept out, and a response can load nothing from elsewhere."""

from collections.abc import Collection, Sequence
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from midrun.intake.open_router import OpenRouter

_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; media-src 'self'; "
    b"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_DEFAULT_HEADERS = (
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cache-control", b"no-store"),  # What has been erased must not live on in a browser's cache.
)


class Guard:
    def __init__(self, app: ASGIApp, open_routers: Sequence[OpenRouter] = ()) -> None:
        self._app = app
        self._open = [(router, _shared_with(router.origins, app)) for router in open_routers]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = dict(headers := message.get("headers", []))
                message["headers"] = [*headers, *(each for each in _DEFAULT_HEADERS if each[0] not in own)]
            await send(message)

        app = self._app_for(scope) if scope["type"] == "http" else self._app
        await app(scope, receive, send_guarded)

    def _app_for(self, scope: Scope) -> ASGIApp:
        path = scope["path"].removeprefix(scope.get("root_path", ""))  # The app may be mounted under a prefix.
        for router, shared in self._open:
            if router.covers(path):
                return shared
        if _is_foreign(scope):
            return JSONResponse({"detail": "Requests from other origins are refused."}, 403)
        return self._app


def _shared_with(origins: Collection[str], app: ASGIApp) -> ASGIApp:
    """Never with cookies."""
    return CORSMiddleware(app, list(origins), ["GET", "POST"], ["*"], max_age=7200)


def _is_foreign(scope: Scope) -> bool:
    """Browsers say where a request comes from. Other clients say nothing, and carry no cookie by themselves."""
    headers = Headers(scope=scope)
    if site := headers.get("sec-fetch-site"):
        follows_link = scope["method"] == "GET" and headers.get("sec-fetch-dest") == "document"
        return site not in ("same-origin", "none") and not follows_link
    # That header is sent only over HTTPS and to loopback.
    origin = headers.get("origin")
    try:
        return origin is not None and urlsplit(origin).netloc != headers.get("host")
    except ValueError:
        return True
