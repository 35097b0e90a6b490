"""Who a token stands for: a stranger who made it up, or a customer for whom the site has signed it."""

import hashlib
import re
from dataclasses import dataclass
from typing import Any

import jwt

from midrun.intake.session_keys import Origin
from midrun.memory.values import Sender

ID_CHARS = 200
TOKEN_CHARS = 4096
CLOCK_LEEWAY = 60

_ABOUT_THE_TOKEN = {"sub", "exp", "iat", "nbf", "iss", "aud", "jti"}


class BadToken(Exception):
    """The message says why, and never quotes the token."""


@dataclass(frozen=True)
class Visitor:
    chat: str
    sender: Sender
    title: str
    context: dict[str, Any]

    @property
    def origin(self) -> Origin:
        """A session of their own whatever the agent's `session_key`, since they can read all of it."""
        return Origin(self.chat, self.sender, session=self.chat)

    @property
    def is_signed_in(self) -> bool:
        return bool(self.context)


def visitor_of(token: str, secret: str | None, language: str) -> Visitor:
    """Raises BadToken."""
    if re.fullmatch(r"[0-9a-f]{64}", token):
        # Only the hash is kept, so neither the store nor the console can give a visitor's token away.
        digest = hashlib.sha256(token.encode()).hexdigest()
        chat = f"visitor-{digest[:32]}"
        return Visitor(chat, Sender(chat, "Visitor", language), f"Visitor {digest[:4]}", {})
    claims = _claims(token, secret)
    customer, name = str(claims["sub"]), claims.get("name") or ""
    if type(claims["sub"]) not in (str, int) or not _is_label(customer):
        raise BadToken(f"The token's `sub` must be the customer's id, in at most {ID_CHARS} printable characters.")
    name = " ".join(str(name).split())
    name = name if _is_label(name) else ""
    facts = {key: value for key, value in claims.items() if key not in _ABOUT_THE_TOKEN}
    sender = Sender(customer, name or "Customer", language)
    return Visitor(f"customer-{customer}", sender, name or f"Customer {customer}", facts | {"customer_id": customer})


def _claims(token: str, secret: str | None) -> dict[str, Any]:
    if token.count(".") != 2 or len(token) > TOKEN_CHARS:
        raise BadToken(f"Send a visitor's token, or a signed one of at most {TOKEN_CHARS} characters.")
    if secret is None:
        raise BadToken("A signed token needs website.secret to be set.")
    try:
        # Many sites number their customers, and the library would take only a string.
        return jwt.decode(
            token, secret, ["HS256"], {"require": ["sub", "exp"], "verify_sub": False}, leeway=CLOCK_LEEWAY
        )
    except jwt.PyJWTError as error:
        raise BadToken(f"The signed token is not valid: {error}.") from None


def _is_label(text: str) -> bool:
    return bool(text.strip()) and len(text) <= ID_CHARS and text.isprintable()
