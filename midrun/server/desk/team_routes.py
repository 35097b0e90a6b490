"""The team itself: its operators, and its saved replies."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Query, Request
from pydantic import BaseModel, ConfigDict, Field

from midrun.intake.web import body_schema
from midrun.memory import operators, saved_replies
from midrun.memory.operators import NAME_CHARS, BadName
from midrun.server.access import require_admin
from midrun.server.desk.parameters import WITHOUT_NUL
from midrun.server.site import site_of

Role = Literal["admin", "operator"]
Name = Annotated[str, Query(max_length=NAME_CHARS, pattern=WITHOUT_NUL)]

_FOR_ADMINS = [Depends(require_admin)]

router = APIRouter(prefix="/v1", tags=["Team"])


class SavedReply(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    name: str = Field(max_length=NAME_CHARS, pattern=r"^[\w-]+$", description="One word, to be typed after `/`.")
    text: str = Field(min_length=1, max_length=10_000, description="`{name}` stands for the customer's name.")


@router.get("/operators")
async def list_operators(request: Request) -> dict[str, Any]:
    """List the operators, each with their `name` and `role`."""
    return {"operators": [each._asdict() for each in await site_of(request).db.read(operators.members)]}


@router.post("/operators", status_code=201, dependencies=_FOR_ADMINS)
async def add_operator(request: Request, name: Name, role: Role = "operator") -> dict[str, str]:
    """Add an operator. Their `token` cannot be shown again. For admins."""
    name, token = name.strip(), operators.new_secret()
    try:
        await site_of(request).db.write(operators.add, name, operators.hashed(token), role)
    except BadName as error:
        raise HTTPException(422, f"name: {error}") from None
    return {"name": name, "role": role, "token": token}


@router.patch("/operators", status_code=204, dependencies=_FOR_ADMINS)
async def set_role(request: Request, name: Name, role: Role) -> None:
    """Give an operator another role. For admins."""
    if not await site_of(request).db.write(operators.set_role, name, role):
        raise HTTPException(404, "There is no such operator.")


@router.delete("/operators", status_code=204, dependencies=_FOR_ADMINS)
async def revoke_operator(request: Request, name: Name) -> None:
    """End an operator's token and sign-ins. Their conversations go back into the queue. For admins."""
    if not await site_of(request).db.write(operators.revoke, name):
        raise HTTPException(404, "There is no such operator.")


@router.get("/saved-replies")
async def list_saved_replies(request: Request) -> dict[str, Any]:
    """List the team's saved replies."""
    found = await site_of(request).db.read(saved_replies.by_name)
    return {"saved_replies": [{"name": name, "text": text} for name, text in found.items()]}


@router.put("/saved-replies", status_code=204, openapi_extra=body_schema(SavedReply))
async def save_reply(request: Request) -> None:
    """Save a reply, in place of any with that name."""
    async with site_of(request).posted(request, SavedReply) as (saved, _):
        if not await site_of(request).db.write(saved_replies.save, saved.name, saved.text):
            raise HTTPException(409, f"There are {saved_replies.MOST} saved replies already. Remove one first.")


@router.delete("/saved-replies", status_code=204)
async def remove_saved_reply(request: Request, name: Name) -> None:
    """Remove a saved reply."""
    if not await site_of(request).db.write(saved_replies.remove, name):
        raise HTTPException(404, "There is no such saved reply.")
