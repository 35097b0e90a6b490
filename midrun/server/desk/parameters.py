"""What the desk's routes take: which conversation, who acts, and what they had seen.

The API knows a conversation by its session's name. The console reaches the same routes by its
number, since a browser cannot put every name into a URL.
"""

from typing import Annotated

from fastapi import Depends, HTTPException, Path, Query, Request

from midrun.agent.session.seen import PATTERN, Basis, Seen
from midrun.intake.web import Label
from midrun.memory import sessions, views
from midrun.memory.operators import ADMIN
from midrun.memory.sessions import Session, UnknownSession
from midrun.memory.values import Mode
from midrun.server.access import Operator
from midrun.server.site import site_of

LARGEST_ID = 2**62
WITHOUT_NUL = r"^[^\x00]*$"

Number = Annotated[int, Path(ge=1, lt=LARGEST_ID)]

_SEEN = "The conversation's `state` as the person saw it. If it has moved, or a colleague has it, the answer is 409."
_DESPITE = "From such a 409: go on all the same."


async def find_by_name(
    request: Request,
    session: Annotated[str, Path(pattern=WITHOUT_NUL, description="Your name for it, or a messenger chat's id.")],
    agent: Annotated[str | None, Query(description="Needed only where there are several.")] = None,
    mode: Mode = "live",
    channel: Annotated[str | None, Query(description="Needed only where two channels have the name.")] = None,
) -> None:
    site = site_of(request)
    found = await site.db.read(views.named, session, site.agent_named(agent), mode, channel)
    if len(found) > 1:
        choices = ", ".join(f"{each.key} (channel={each.channel})" for each in found[:10])
        raise HTTPException(409, f"The name fits several conversations: {choices}.")
    if not found:
        raise UnknownSession(session)
    request.state.session = found[0]


async def find_by_number(request: Request, number: Number) -> None:
    session = await site_of(request).db.read(sessions.table.get, number)
    if session is None or not session.title:
        raise UnknownSession(number)
    request.state.session = session


async def _found(request: Request) -> Session:
    session: Session = request.state.session
    return session


async def _acting(
    caller: Operator,
    operator: Annotated[Label | None, Query(description="With the API token: the person that you act for.")] = None,
) -> str:
    if operator and caller not in (ADMIN, operator):
        raise HTTPException(403, "Only the API token can act in another's name.")
    return operator or caller


Found = Annotated[Session, Depends(_found)]
Acting = Annotated[str, Depends(_acting)]


async def _basis(
    operator: Acting,
    seen: Annotated[str | None, Query(pattern=PATTERN, description=_SEEN)] = None,
    despite: Annotated[str | None, Query(pattern=PATTERN, description=_DESPITE)] = None,
) -> Basis | None:
    return Basis(operator, Seen.parse(seen), Seen.parse(despite) if despite else None) if seen else None


Based = Annotated[Basis | None, Depends(_basis)]
