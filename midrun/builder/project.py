"""The project folder as an AI client may see and change it."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit

from midrun.config import load_settings, parse_settings, secrets_of
from midrun.errors import UserError
from midrun.intake.channels import CHANNELS
from midrun.settings import AgentSettings, Settings

SUFFIXES = (".py", ".md", ".txt")
FILE_CHARS = 1_000_000
LISTED_FILES = 200

_AGENT_KEYS = AgentSettings.model_fields.keys() - {"mcp", "model", *CHANNELS}


class Project:
    def __init__(self, config: Path) -> None:
        self._config = config.resolve()
        self.folder = self._config.parent
        self._secrets: set[str] = set()

    def settings(self) -> Settings:
        """Read anew each time, since a person may be editing the file too."""
        settings = load_settings(self._config) if self._config.exists() else parse_settings("", self._config)
        self._secrets.update(secrets_of(settings))
        return settings

    def secrets(self) -> set[str]:
        with suppress(UserError):
            self.settings()
        return self._secrets

    def describe(self) -> dict[str, Any]:
        settings = self.settings()
        agents = {
            name: agent.model_dump(mode="json", include=set(_AGENT_KEYS))
            | {"mcp_servers": list(agent.mcp), "model": _model_name(settings, name)}
            for name, agent in settings.agents.items()
        }
        found = [path for pattern in ("*", "*/*", "*/*/*") for path in sorted(self.folder.glob(pattern))]
        names = [path.relative_to(self.folder) for path in found if path.suffix in SUFFIXES]
        files = [name.as_posix() for name in names if not any(part.startswith(".") for part in name.parts)]
        return {"folder": str(self.folder), "agents": agents, "files": files[:LISTED_FILES]}

    def inside(self, name: str) -> Path:
        path = (self.folder / name).resolve()
        if not path.is_relative_to(self.folder):
            raise UserError(f"{name} is outside the project folder")
        is_hidden = any(part.startswith(".") for part in path.relative_to(self.folder).parts)
        if is_hidden or path == self._config or path.is_relative_to(self.settings().data_dir):
            raise UserError(f"{name} is private to the project's owner")
        return path

    def read(self, name: str) -> str:
        with self._text_file(name).open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(FILE_CHARS)

    def write(self, name: str, content: str) -> None:
        path = self._text_file(name)
        if len(content) > FILE_CHARS:
            raise UserError(f"a file may have at most {FILE_CHARS:,} characters")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content, encoding="utf-8")

    def save_agent(self, name: str, changes: Mapping[str, Any]) -> None:
        """An empty text removes a setting. Nothing is written unless the result is valid."""
        for path in [*changes.get("tools", []), *filter(None, [changes.get("knowledge")])]:
            self.inside(path)
        self.settings()
        document = tomlkit.parse(self._config.read_text("utf-8-sig") if self._config.exists() else "")
        agents = document.setdefault("agents", tomlkit.table(is_super_table=True))
        if name not in agents:
            agents[name] = {}
        for key, value in changes.items():
            if value == "":
                agents[name].pop(key, None)
            else:
                is_prose = isinstance(value, str) and "\n" in value
                agents[name][key] = tomlkit.string(value, multiline=True) if is_prose else value
        text = tomlkit.dumps(document)
        parse_settings(text, self._config)
        if knowledge := changes.get("knowledge"):
            self.inside(knowledge).mkdir(parents=True, exist_ok=True)
        self._config.write_text(text, encoding="utf-8")

    def _text_file(self, name: str) -> Path:
        if (path := self.inside(name)).suffix not in SUFFIXES:
            raise UserError(f"{name}: only {', '.join(SUFFIXES)} files can be read and written")
        return path


def _model_name(settings: Settings, agent: str) -> str:
    if settings.agents[agent].handler:
        return "none of midrun's: its handler answers"
    model = settings.model_of(agent)
    return model.name or "default" if model.is_named else "none: the built-in responder answers, and calls no tools"
