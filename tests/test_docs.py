"""The docs stay true."""

import json
import re
from typing import get_args, get_origin

import pytest
import typer
from pydantic import BaseModel

from midrun.agent.notices import DEFAULTS
from midrun.cli import app
from midrun.config import parse_settings
from midrun.settings import Settings
from midrun.toolfiles import load_tools
from tests.processes import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text_of(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def defaults(model, prefix=""):
    for name, field in model.model_fields.items():
        is_table_of_tables = get_origin(field.annotation) is dict
        inner = get_args(field.annotation)[1] if is_table_of_tables else field.annotation
        if get_origin(inner) is None and isinstance(inner, type) and issubclass(inner, BaseModel):
            yield from defaults(inner, f"{prefix}{name}.{'NAME.' * is_table_of_tables}")
        else:
            yield prefix + name, "" if field.default is None else json.dumps(field.default, default=str)


def test_the_reference_has_every_setting_with_its_default():
    rows = re.findall(r"^\| `([a-zA-Z_.]+)` \| `?(.*?)`? ?\|", text_of("reference.md"), re.MULTILINE)
    assert dict(rows) == dict(defaults(Settings))


def test_the_reference_has_every_command_with_its_options():
    rows = re.findall(r"^\| `midrun ([\w-]+)` \|.*\|(.*)\|$", text_of("reference.md"), re.MULTILINE)
    assert {name: set(re.findall(r"--[\w-]+", options)) for name, options in rows} == {
        name: {each.opts[0] for each in command.params if each.opts[0].startswith("--")} - {"--config"}
        for name, command in typer.main.get_command(app).commands.items()
    }


def test_every_notice_is_listed_and_translated():
    assert [name for name in DEFAULTS["en"] if f"`{name}`" not in text_of("agents.md")] == []
    placeholders = {
        code: {name: set(re.findall("{.*?}", text)) for name, text in texts.items()} for code, texts in DEFAULTS.items()
    }
    assert placeholders == dict.fromkeys(["en", "ru", "es", "pt", "de", "fr"], placeholders["en"])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_settings_examples_are_valid_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.setenv("MIDRUN_MODEL__API_KEY", "key")
    text = page.read_text(encoding="utf-8")
    for example in blocks(text, "toml"):
        parse_settings(example.replace("…", "x"), tmp_path / "midrun.toml")
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub("`[^`\n]*`", "", text)):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], anchor


def test_the_tools_example_loads(tmp_path):
    (tmp_path / "tools.py").write_text(blocks(text_of("agents.md"), "python")[0])
    assert [(tool.spec.name, tool.read_only) for tool in load_tools(tmp_path / "tools.py")] == [
        ("lookup_order", True),
        ("cancel_order", False),
    ]
