"""Operators and their sign-ins. Only hashes are stored, so a copy of the store signs nobody in."""

import hashlib
import secrets
import time
from typing import Literal, NamedTuple

from midrun.memory import sessions
from midrun.memory.database import Tx

ADMIN = "Admin"
"""The name of whoever holds the API token."""
NAME_CHARS = 64

Role = Literal["admin", "eraser", "operator"]
"""An `eraser` was added when every operator could erase, and keeps that right until given another role."""


class Member(NamedTuple):
    name: str
    role: Role

    @property
    def may_erase(self) -> bool:
        return self.role != "operator"


class BadName(Exception):
    pass


def new_secret() -> str:
    return secrets.token_urlsafe(32)


def hashed(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def add(tx: Tx, name: str, token_hash: str, role: Role = "operator") -> None:
    """Raises BadName."""
    if not (0 < len(name) <= NAME_CHARS and name.isprintable()):
        raise BadName(f"an operator's name is one line of 1 to {NAME_CHARS} characters")
    if name.casefold() == ADMIN.casefold():
        raise BadName(f"the name {ADMIN} stands for whoever signs in with the API token")
    sql = "INSERT INTO operators (name, token_hash, role) VALUES (?, ?, ?) ON CONFLICT DO NOTHING RETURNING name"
    if not tx.execute(sql, name, token_hash, role):
        raise BadName(f"there is an operator named {name!r} already; revoke them first to give a new token")


def members(tx: Tx) -> list[Member]:
    return sorted(Member(*row) for row in tx.execute("SELECT name, role FROM operators"))


def is_member(tx: Tx, name: str) -> bool:
    """It stays so until the transaction ends, so that nothing is given to someone who is being revoked."""
    return bool(tx.execute(f"SELECT 1 FROM operators WHERE name = ?{' FOR SHARE' * (tx.dialect == 'postgres')}", name))


def set_role(tx: Tx, name: str, role: Role) -> bool:
    """False if there is no such operator."""
    return bool(tx.execute("UPDATE operators SET role = ? WHERE name = ? RETURNING name", role, name))


def revoke(tx: Tx, name: str) -> bool:
    """Their conversations go back into the queue. False if there is no such operator."""
    for (token_hash,) in tx.execute("DELETE FROM operators WHERE name = ? RETURNING token_hash", name):
        tx.execute("DELETE FROM sign_ins WHERE token_hash = ?", token_hash)
        sessions.release_all(tx, name)
        _wake_streams(tx)
        return True
    return False


def holder(tx: Tx, token_hash: str, api_token_hash: str) -> Member | None:
    """Whose token this is."""
    if secrets.compare_digest(token_hash, api_token_hash):
        return Member(ADMIN, "admin")
    rows = tx.execute("SELECT name, role FROM operators WHERE token_hash = ?", token_hash)
    return Member(*rows[0]) if rows else None


def sign_in(tx: Tx, cookie_hash: str, token_hash: str, seconds: float) -> None:
    now = time.time()
    tx.execute("DELETE FROM sign_ins WHERE ends_at < ?", now)
    sql = "INSERT INTO sign_ins (cookie_hash, token_hash, ends_at) VALUES (?, ?, ?)"
    tx.execute(sql, cookie_hash, token_hash, now + seconds)


def signed_in(tx: Tx, cookie_hash: str, api_token_hash: str) -> Member | None:
    """Whose sign-in this is. It holds only as long as the token that it was made with."""
    rows = tx.execute("SELECT token_hash FROM sign_ins WHERE cookie_hash = ? AND ends_at > ?", cookie_hash, time.time())
    return holder(tx, rows[0][0], api_token_hash) if rows else None


def sign_out(tx: Tx, cookie_hash: str) -> str | None:
    """Returns the hash of the sign-in's token if it still held, which only one caller can find."""
    rows = tx.execute("DELETE FROM sign_ins WHERE cookie_hash = ? RETURNING token_hash, ends_at", cookie_hash)
    if rows:
        _wake_streams(tx)
    return next((str(token_hash) for token_hash, ends_at in rows if ends_at > time.time()), None)


def _wake_streams(tx: Tx) -> None:
    """An open stream checks its sign-in whenever any session changes. No session has this id."""
    tx.announce("session", 0)
