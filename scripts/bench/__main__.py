"""Reruns every benchmark of docs/performance.md, one at a time. It takes about an hour, on a quiet machine."""

import subprocess
import sys
import tempfile
from pathlib import Path

from scripts.stage import parser
from tests.postgres import Postgres


def run(name: str, *arguments: object) -> bool:
    print(f"## {' '.join([name, *(each for each in map(str, arguments) if each.startswith('--'))])}\n", flush=True)
    return subprocess.run([sys.executable, "-m", f"scripts.bench.{name}", *map(str, arguments)]).returncode == 0


def main(data: Path, nanobot: Path | None) -> bool:
    passed = [run("speech", "--clips", data / "speech"), run("images", data / "images")]
    passed += [run("knowledge", part, "--data", data / "knowledge") for part in ("pages", "xquad", "speed")]
    for name in ("serve", "channels", "neighbours", "growth", "commands", "library"):
        passed += [run(name), run(name, "--postgres")]
    passed += [
        run("replay"),
        run("judge"),
        run("replay", 100_000, 1_000_000, "--burst=5"),
        run("workers", data / "speech"),
    ]
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres:
        passed.append(run("console", folder))
        passed.append(run("console", folder, "--database-url", postgres.new_database()))
    if nanobot:
        passed.append(run("alternative", nanobot))
    return all(passed)


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("data", type=Path, help="the folder that holds speech/, images/ and knowledge/")
    options.add_argument("--nanobot", type=Path, help="a Python that has nanobot installed")
    sys.exit(not main(**vars(options.parse_args())))
