"""Styles and scripts. Only those of the sign-in page need no sign-in."""

from pathlib import PurePath

from fastapi import APIRouter, HTTPException, Request, Response

from midrun.pages.render import STATIC, static_text
from midrun.server.access import require_operator

FOR_SIGN_IN = ("theme.css", "icon.svg")

_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

router = APIRouter(include_in_schema=False)


@router.get("/static/{name}")
async def get_static(request: Request, name: str, v: str = "") -> Response:
    if name not in FOR_SIGN_IN:
        await require_operator(request)
    if name not in {path.name for path in STATIC.iterdir()}:
        raise HTTPException(404, "There is no such file.")
    lasting = {"Cache-Control": "private, max-age=31536000, immutable"} if v else None
    return Response(static_text(name), headers=lasting, media_type=_TYPES.get(PurePath(name).suffix))
