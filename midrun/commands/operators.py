"""`midrun operators`: who may sign in to the console."""

from midrun import wiring
from midrun.errors import UserError
from midrun.memory import operators
from midrun.settings import Settings
from midrun.terminal import err, plain, say

NAME_CHARS = 64


async def add(settings: Settings, name: str) -> None:
    """Standard output gets the token alone, for a script to pass on."""
    name = name.strip()
    if not (0 < len(name) <= NAME_CHARS and name.isprintable()):
        raise UserError(f"an operator's name is one line of 1 to {NAME_CHARS} characters")
    if name.casefold() == operators.ADMIN.casefold():
        raise UserError(f"the name {operators.ADMIN} stands for whoever signs in with the API token")
    token = operators.new_secret()
    async with wiring.open_store(settings) as store:
        if not await store.db.write(operators.add, name, operators.hashed(token)):
            raise UserError(f"there is an operator named {name!r} already; revoke them first to give a new token")
    err.print(plain(f"{name} signs in with this token, which cannot be shown again:"), soft_wrap=True)
    print(token)


async def show(settings: Settings) -> None:
    async with wiring.open_store(settings) as store:
        names = await store.db.read(operators.names)
    for name in names:
        say(name)
    if not names:
        err.print("There are no operators. Add one with `midrun operators add NAME`.")


async def revoke(settings: Settings, name: str) -> None:
    async with wiring.open_store(settings) as store:
        if not (name.isprintable() and await store.db.write(operators.revoke, name.strip())):
            raise UserError(f"there is no operator named {name!r}")
    say(f"The token and the sign-ins of {name.strip()} are revoked.")
