"""Operators and their sign-ins. Only hashes are stored, so a copy of the store signs nobody in."""

import hashlib
import secrets
import time

from midrun.memory.database import Tx

ADMIN = "Admin"
"""The name of whoever holds the API token."""


def new_secret() -> str:
    return secrets.token_urlsafe(32)


def hashed(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def add(tx: Tx, name: str, token_hash: str) -> bool:
    """False if the name is taken."""
    sql = "INSERT INTO operators (name, token_hash) VALUES (?, ?) ON CONFLICT DO NOTHING RETURNING name"
    return bool(tx.execute(sql, name, token_hash))


def names(tx: Tx) -> list[str]:
    return sorted(row[0] for row in tx.execute("SELECT name FROM operators"))


def revoke(tx: Tx, name: str) -> bool:
    """False if there is no such operator."""
    revoked = tx.execute("DELETE FROM operators WHERE name = ? RETURNING token_hash", name)
    for (token_hash,) in revoked:
        tx.execute("DELETE FROM sign_ins WHERE token_hash = ?", token_hash)
    _wake_streams(tx)
    return bool(revoked)


def holder(tx: Tx, token_hash: str, api_token_hash: str) -> str | None:
    """Whose token this is."""
    if secrets.compare_digest(token_hash, api_token_hash):
        return ADMIN
    return next(
        (str(row[0]) for row in tx.execute("SELECT name FROM operators WHERE token_hash = ?", token_hash)), None
    )


def sign_in(tx: Tx, cookie_hash: str, token_hash: str, seconds: float) -> None:
    now = time.time()
    tx.execute("DELETE FROM sign_ins WHERE ends_at < ?", now)
    sql = "INSERT INTO sign_ins (cookie_hash, token_hash, ends_at) VALUES (?, ?, ?)"
    tx.execute(sql, cookie_hash, token_hash, now + seconds)


def signed_in(tx: Tx, cookie_hash: str, api_token_hash: str) -> str | None:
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
