"""Pages as responses, and errors as pages."""

from typing import Any

from fastapi import Request, Response
from fastapi.exception_handlers import http_exception_handler, request_validation_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from starlette.exceptions import HTTPException

from midrun.pages.render import render
from midrun.server.access import root_of, wants_page


def page(request: Request, template: str, /, status: int = 200, **values: Any) -> HTMLResponse:
    member = getattr(request.state, "member", None)
    known = {"root": root_of(request), "member": member, "operator": member and member.name}
    return HTMLResponse(render(template, **known | values), status)


async def explain_error(request: Request, error: Exception) -> Response:
    """To a browser as a page, and to any other client as JSON."""
    if isinstance(error, RequestValidationError):
        if not wants_page(request):
            return await request_validation_exception_handler(request, error)
        problems = "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())
        return page(request, "error.html", 422, heading="That address is not right", detail=f"{problems}.")
    assert isinstance(error, HTTPException)
    if error.status_code < 400 or not wants_page(request):
        return await http_exception_handler(request, error)
    heading = "There is no such page" if error.status_code == 404 else "That page cannot be shown"
    detail = "" if error.detail == "Not Found" else error.detail
    return page(request, "error.html", error.status_code, heading=heading, detail=detail)
