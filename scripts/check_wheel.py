"""Installs midrun as a stranger would, outside the checkout, and tries it in an empty folder.

python3 scripts/check_wheel.py [--git]

It builds a wheel or, with --git, installs from the repository's URL. It checks the Python that runs it.
"""

import re
import subprocess
import sys
import tempfile
import urllib.request
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDERS = ("agent", "intake", "media", "memory")


def run(*command: str | Path, folder: Path) -> str:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def install(folder: Path, from_git: bool) -> Path:
    """No constraints file is given: a stranger gets the newest versions that pyproject.toml allows."""
    venv.create(folder / "venv", with_pip=True, symlinks=True)
    programs = folder / "venv/bin"
    target = f"git+{ROOT.as_uri()}"
    if not from_git:
        # By way of an sdist, which holds no links and nothing that an earlier build left behind.
        run(programs / "pip", "install", "--quiet", "build", folder=folder)
        run(programs / "python", "-m", "build", "--outdir", folder, ROOT, folder=folder)
        target = str(next(folder.glob("midrun-*.whl")))
        installed = {name.partition("/")[0] for name in zipfile.ZipFile(target).namelist()}
        assert {name for name in installed if not name.endswith(".dist-info")} == {"midrun"}, installed
    run(programs / "pip", "install", "--quiet", target, folder=folder)
    return programs / "midrun"


def add_own_modules(project: Path) -> None:
    """The tools import a user's own modules, named as the repository's top folders are."""
    for name in FOLDERS:
        (project / f"{name}.py").write_text("IS_THE_USERS = True\n")
    with (project / "tools.py").open("a") as tools:
        tools.writelines(f"import {name}; assert {name}.IS_THE_USERS\n" for name in FOLDERS)


def check_console(midrun: Path, project: Path) -> None:
    with (project / "midrun.toml").open("a") as settings:
        settings.write("\n[http]\nport = 0\n")
    with subprocess.Popen([midrun, "serve"], cwd=project, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = next(found[1] for line in server.stdout or [] if (found := re.search(r"listening on (\S+)", line)))
            assets = re.findall(
                r'(?:href|src)="(/static/[^"]+)"', urllib.request.urlopen(f"{url}/sign-in").read().decode()
            )
            assert assets, "the sign-in page names no static file"
            assert all(urllib.request.urlopen(url + asset).read() for asset in assets)
        finally:
            server.terminate()


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        midrun = install(Path(scratch), "--git" in sys.argv)
        (project := Path(scratch) / "project").mkdir()
        run(midrun, "init", folder=project)
        add_own_modules(project)
        run(midrun.with_name("python"), "-m", "midrun", "replay", "recordings", folder=project)
        assert "opening hours" in (project / "midrun-out/report.html").read_text(encoding="utf-8")
        media = ROOT / "samples/conversations"
        read = run(midrun, "normalize", "--ocr", media / "correction.ogg", media / "order-1042.png", folder=project)
        assert "1057" in read and "Glass teapot" in read, read
        check_console(midrun, project)
    print(f"The installed midrun works on Python {sys.version.split()[0]}.")


if __name__ == "__main__":
    main()
