"""What holds for every request: other origins are refused, and a response can load nothing from elsewhere."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; media-src 'self'; "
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
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = dict(headers := message.get("headers", []))
                message["headers"] = [*headers, *(each for each in _DEFAULT_HEADERS if each[0] not in own)]
            await send(message)

        app = self._app
        if scope["type"] == "http" and _is_foreign(scope):
            app = JSONResponse({"detail": "Requests from other origins are refused."}, 403)
        await app(scope, receive, send_guarded)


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
