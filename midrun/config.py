"""Reads the settings: `midrun.toml`, overridden by `MIDRUN_*` variables."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import BaseModel, SecretStr, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from midrun.common.redaction import SECRET_NAME
from midrun.errors import UserError
from midrun.settings import Settings

FILE_NAME = "midrun.toml"
PREFIX = "MIDRUN_"


class _Environment(BaseSettings, Settings):
    model_config = SettingsConfigDict(env_prefix=PREFIX, env_nested_delimiter="__", env_ignore_empty=True)


def load_settings(path: Path | None, overrides: Mapping[str, Any] | None = None, *, needs_key: bool = True) -> Settings:
    """Without a path, the working folder's file is read if there is one. `overrides` go over file and variables."""
    if path is None and not Path(FILE_NAME).exists():
        return parse_settings("", Path(FILE_NAME), overrides, needs_key=needs_key)
    path = path or Path(FILE_NAME)
    try:
        return parse_settings(path.read_text("utf-8-sig"), path, overrides, needs_key=needs_key)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def parse_settings(
    text: str, path: Path, overrides: Mapping[str, Any] | None = None, *, needs_key: bool = True
) -> Settings:
    try:
        values = _merged(_merged(tomllib.loads(text), _from_environment()), overrides or {})
        return Settings.model_validate(values, context={"folder": path.resolve().parent, "needs_key": needs_key})
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}") from None
    except ValidationError as error:
        raise UserError("\n".join(map(_explained, error.errors()))) from None


def secrets_of(value: object) -> Iterator[str]:
    """Everything in the settings that must not be shown."""
    if isinstance(value, SecretStr):
        secret = value.get_secret_value()
        bare = re.sub(r"^(Bearer|Basic|Token) ", "", secret, flags=re.IGNORECASE)
        yield from filter(None, [secret, bare, *secrets_of(secret)])
    elif isinstance(value, BaseModel | dict):
        for name, each in dict(value).items():
            yield from secrets_of(each.get_secret_value() if _is_plain_variable(value, name, each) else each)
    elif isinstance(value, str) and re.match(r"[a-z+]+://", value):
        with suppress(ValueError):
            parts = urlsplit(value)
            keys = [each for name, each in parse_qsl(parts.query) if SECRET_NAME.search(name)]
            yield from filter(None, [parts.password, unquote(parts.password or ""), parts.query, *keys])


def _is_plain_variable(table: object, name: str, value: object) -> bool:
    """Not all of an MCP server's variables and headers are secrets, and `MODE=production` must not cost a word."""
    if not (isinstance(table, dict) and isinstance(value, SecretStr)) or SECRET_NAME.search(name):
        return False
    return bool(re.fullmatch(r"[^\d]{0,24}|[/~.].*|[\w.-]{0,10}", value.get_secret_value()))


def _from_environment() -> dict[str, Any]:
    for name in os.environ:
        key = name.removeprefix(PREFIX).lower()
        if name.startswith(PREFIX) and key.partition("__")[0] not in {*Settings.model_fields, "config"}:
            raise UserError(f"{name}: there is no such setting (nested keys take two underscores: {PREFIX}MODEL__NAME)")
    try:
        return EnvSettingsSource(_Environment)()
    except SettingsError as error:
        raise UserError(f"{PREFIX}* variables: {error}; a table must be JSON") from None


def _merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in over.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merged(base[key], value) if both_tables else value
    return merged


def _explained(error: Mapping[str, Any]) -> str:
    """Names the key, but never quotes the value, which may be a secret."""
    key = ".".join(str(part) for part in error["loc"] if part != "[key]")
    if error["type"] == "extra_forbidden":
        problem = "there is no such setting"
    elif error["type"] == "string_pattern_mismatch":
        problem = "use letters, digits, _ and - only"
    else:
        problem = error["msg"].removeprefix("Value error, ")
    return f"{key}: {problem}" if key else problem
