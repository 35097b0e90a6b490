"""All routes of the console and the desk, and how they refuse."""

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from midrun.agent.session.seen import Moved
from midrun.memory.sessions import UnknownSession
from midrun.server.access import require_operator
from midrun.server.console import inbox, live, overview, playground, reference, sign_in, static, team
from midrun.server.console.pages import explain_error
from midrun.server.desk import approval_routes, file_routes, routes, team_routes


def add_to(app: FastAPI) -> None:
    for part in (sign_in, static):  # These check for themselves who may call.
        app.include_router(part.router)
    for part in (routes, approval_routes, team_routes, file_routes, inbox, live, overview, team, playground, reference):
        app.include_router(part.router, dependencies=[Depends(require_operator)])
    app.add_exception_handler(HTTPException, explain_error)
    app.add_exception_handler(RequestValidationError, explain_error)
    app.add_exception_handler(UnknownSession, _refuse_unknown)
    app.add_exception_handler(Moved, _ask_first)


async def _refuse_unknown(request: Request, error: Exception) -> Response:
    return await explain_error(request, HTTPException(404, "There is no such conversation. It may have been erased."))


async def _ask_first(request: Request, error: Exception) -> Response:
    assert isinstance(error, Moved)
    return JSONResponse({"detail": str(error), "despite": str(error.now)}, 409)
