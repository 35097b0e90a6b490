"""The HTTP API's OpenAPI description, and a page drawn from it that loads nothing from elsewhere."""

from collections import defaultdict
from typing import Any, NamedTuple

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse, JSONResponse

from midrun.server.access import root_of
from midrun.server.console.pages import page

_TOKENS = (
    "The API token opens every route, and an operator's token those of the desk, the approvals, the team and the files."
)

router = APIRouter(include_in_schema=False)


class Parameter(NamedTuple):
    name: str
    place: str
    type: str
    required: bool
    default: object
    description: str


@router.get("/openapi.json")
async def get_description(request: Request) -> JSONResponse:
    document = request.app.openapi()
    scheme = {"token": {"type": "http", "scheme": "bearer", "description": _TOKENS}}
    components = document["components"] | {"securitySchemes": scheme}
    servers = [{"url": root_of(request) or "/"}]
    return JSONResponse(document | {"components": components, "security": [{"token": []}], "servers": servers})


@router.get("/docs")
async def show_reference(request: Request) -> HTMLResponse:
    groups = defaultdict(list)
    for path, operations in request.app.openapi()["paths"].items():
        for method, operation in operations.items():
            route = {"method": method.upper(), "path": path, "parameters": _parameters(operation)}
            groups[operation["tags"][0]].append(operation | route)
    address = f"{request.url.scheme}://{request.url.netloc}{root_of(request)}"
    return page(request, "reference.html", groups=groups, tokens=_TOKENS, address=address)


def _parameters(operation: dict[str, Any]) -> list[Parameter]:
    found = [
        _parameter(each["name"], each["in"], each["schema"], each["required"])
        for each in operation.get("parameters", [])
    ]
    if body := operation.get("requestBody"):
        form = body["content"]["multipart/form-data"]["schema"]
        found += [
            _parameter(name, "body", schema, name in form.get("required", []))
            for name, schema in form["properties"].items()
        ]
    return found


def _parameter(name: str, place: str, schema: dict[str, Any], required: bool) -> Parameter:
    first = schema.get("anyOf", [schema])[0]  # Any other choice is null.
    kind = " | ".join(first.get("enum", [])) or ("file" if first.get("format") == "binary" else first["type"])
    return Parameter(name, place, kind, required, schema.get("default"), schema.get("description", ""))
