"""All routes of the console and the desk."""

from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import JSONResponse

from midrun.memory.sessions import UnknownSession
from midrun.server.access import require_operator
from midrun.server.console import inbox, live, playground, reference, sign_in, static
from midrun.server.desk import file_routes, routes


def add_to(app: FastAPI) -> None:
    for part in (sign_in, static):  # These check for themselves who may call.
        app.include_router(part.router)
    for part in (routes, file_routes, inbox, live, playground, reference):
        app.include_router(part.router, dependencies=[Depends(require_operator)])
    app.add_exception_handler(UnknownSession, _refuse_unknown)


async def _refuse_unknown(request: Request, error: Exception) -> Response:
    return JSONResponse({"detail": "There is no such conversation. It may have been erased."}, 404)
