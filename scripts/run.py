"""Sets up `.venv` on first use, and then runs the sample replay or the tests. It needs only Python.

python3 scripts/run.py sample [replay options]
python3 scripts/run.py tests [pytest options]
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

TASKS = {
    "sample": (".", ["midrun", "replay", "samples/conversations", "--config", "samples/midrun.toml"]),
    "tests": (".[test]", ["pytest", "--numprocesses=4", "--dist=worksteal"]),
}
# Done ahead, so that the download shows its progress and counts against no test's time limit.
FETCH_SPEECH_MODEL = """
import asyncio
from midrun.media.speech import SpeechOptions, open_transcriber
for engine in ("auto", "whisper"):
    asyncio.run(open_transcriber(SpeechOptions(engine=engine)).load())
"""


def install(target: str) -> None:
    wanted = target.encode() + (ROOT / "pyproject.toml").read_bytes() + (ROOT / "constraints.txt").read_bytes()
    done = VENV / f"installed-{hashlib.sha256(wanted).hexdigest()[:12]}"
    if done.exists():
        return
    print(f"Installing midrun into {VENV}. This takes a minute or two, once.", flush=True)
    if not PYTHON.exists():
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    pip = [str(PYTHON), "-m", "pip", "install", "--quiet", "--constraint", "constraints.txt", "--editable", target]
    if subprocess.run(pip, cwd=ROOT).returncode:
        sys.exit("The installation failed: see pip's message above.")
    done.touch()


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 (this script is what an older Python would run)
        sys.exit("midrun needs Python 3.11 or later.")
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    target, command = TASKS[sys.argv[1]]
    install(target)
    if sys.argv[1] == "tests":
        subprocess.run([str(PYTHON), "-c", FETCH_SPEECH_MODEL], cwd=ROOT)
    sys.exit(subprocess.run([str(PYTHON), "-m", *command, *sys.argv[2:]], cwd=ROOT).returncode)


if __name__ == "__main__":
    main()
