"""What each part of the code may know and change."""

import re
import subprocess
import sys

from midrun.intake.channels import CHANNELS
from tests.processes import ROOT

SOURCES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for folder in ("midrun", "agent", "intake", "media", "memory")
    for path in (ROOT / folder).rglob("*.py")
    if path.resolve() == path
}

IMPORTS_ALL = """
import importlib, logging, os, sys, warnings
import PIL.Image
from tests.test_boundaries import SOURCES

def state():
    loggers = logging.getLogger(), logging.getLogger("PIL")
    ours = [each for each in warnings.filters if "PIL" in str(each) or "Bot" in str(each)]
    return PIL.Image.MAX_IMAGE_PIXELS, ours, [(each.level, [*each.handlers]) for each in loggers]

before, variables = state(), set(os.environ)
for name in SOURCES:
    if not name.startswith(("media/speech/", "agent/models/local/", "midrun/__main__")):
        importlib.import_module("midrun." + name.removeprefix("midrun/").removesuffix(".py").replace("/", "."))
assert (state(), set(os.environ)) == (before, variables)
"""


def files_with(pattern, outside):
    return [name for name, text in SOURCES.items() if not name.startswith(outside) and re.search(pattern, text)]


def test_no_code_outside_a_channels_folder_names_it():
    for name in CHANNELS.keys() - {"http"}:  # The readers of recordings know a messenger's export, not its channel.
        outside = (f"intake/channels/{name}/", "intake/channels/__init__.py", "intake/recordings/")
        assert files_with(f"(?i){name}(?! export)", outside) == []
    assert files_with(r"channel(\.name)? (==|!=|in) \(?\"", ()) == []


def test_columns_are_written_only_in_memory():
    assert files_with(r"table\.(insert|update)|tx\.execute|session\.\w+(, [\w.]+)* \+?= ", "memory/") == []


def test_importing_changes_nothing_global():
    bare = {"PATH": "/usr/bin:/bin"}
    subprocess.run([sys.executable, "-c", IMPORTS_ALL], cwd=ROOT, env=bare, check=True)
