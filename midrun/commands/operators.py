"""`midrun operators`: who may sign in to the console."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from midrun import wiring
from midrun.config import FILE_NAME
from midrun.errors import UserError
from midrun.memory import operators
from midrun.memory.database import Database
from midrun.memory.operators import BadName, Role
from midrun.memory.store import DATABASE_FILE
from midrun.settings import Settings
from midrun.terminal import err, plain, say

_ROLES = {"admin": "\tadmin", "eraser": "\tmay erase", "operator": ""}


async def add(settings: Settings, name: str, role: Role = "operator") -> None:
    """Standard output gets the token alone, for a script to pass on."""
    name, token = name.strip(), operators.new_secret()
    async with _database(settings) as db:
        try:
            await db.write(operators.add, name, operators.hashed(token), role)
        except BadName as error:
            raise UserError(str(error)) from None
    err.print(plain(f"{name} signs in with this token, which cannot be shown again:"), soft_wrap=True)
    print(token)


async def show(settings: Settings) -> None:
    async with _database(settings) as db:
        members = await db.read(operators.members)
    for name, role in members:
        print(name + _ROLES[role])
    if not members:
        err.print("There are no operators. Add one with `midrun operators add NAME`.")


async def set_role(settings: Settings, name: str, role: Role) -> None:
    async with _database(settings) as db:
        if not (name.isprintable() and await db.write(operators.set_role, name.strip(), role)):
            raise UserError(f"there is no operator named {name!r}")
    say(f"{name.strip()} is now an {role}.")


async def revoke(settings: Settings, name: str) -> None:
    async with _database(settings) as db:
        if not (name.isprintable() and await db.write(operators.revoke, name.strip())):
            raise UserError(f"there is no operator named {name!r}")
    say(f"The token and the sign-ins of {name.strip()} are revoked, and their conversations are back in the queue.")


@asynccontextmanager
async def _database(settings: Settings) -> AsyncIterator[Database]:
    """In a folder that is no project's, a new store would give out tokens that no server knows."""
    is_named = (
        settings.database_url or settings.data_dir.resolve() != Settings.model_fields["data_dir"].default.resolve()
    )
    if not (is_named or Path(FILE_NAME).exists() or (settings.data_dir / DATABASE_FILE).exists()):
        raise UserError(
            f"there is no {FILE_NAME} and no store in {Path.cwd()}; "
            "run this in the folder that `midrun serve` runs in, or give its --config"
        )
    async with wiring.open_store(settings) as store:
        yield store.db
