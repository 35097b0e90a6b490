"""What tables of settings are made of."""

import json
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, ValidationInfo
from pydantic_settings import NoDecode


def _not_empty(path: object) -> object:
    if path == "":  # It would mean the whole project folder.
        raise ValueError("must not be empty; leave it out instead")
    return path


def beside_the_file(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", "."), path.expanduser()).resolve()


def _folder_if_there(model: str, info: ValidationInfo) -> str:
    folder = beside_the_file(Path(model), info)
    return str(folder) if (folder / "config.json").is_file() else model


def _web_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be a URL that begins with http:// or https://")
    return url


def _header_safe(secret: SecretStr) -> SecretStr:
    value = secret.get_secret_value().strip()
    if not (value.isascii() and value.isprintable()):
        raise ValueError("must be one line of ASCII characters")
    return SecretStr(value)


def listed(value: object) -> object:
    """One value does for a list. A variable gives several as JSON."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        return json.loads(value)
    return [value] if isinstance(value, str | int) else value


LocalPath = Annotated[Path, BeforeValidator(_not_empty), AfterValidator(beside_the_file)]
ModelOrFolder = Annotated[str, AfterValidator(_folder_if_there)]
Url = Annotated[str, AfterValidator(_web_address)]
Secret = Annotated[SecretStr, AfterValidator(_header_safe)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
Names = Annotated[list[str], BeforeValidator(listed), NoDecode]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", validate_default=True, coerce_numbers_to_str=True)

    def overridden_by(self, own: Self) -> Self:
        """This table, with the keys that `own` sets."""
        return self.model_copy(update={key: getattr(own, key) for key in own.model_fields_set})


def revealed(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None
