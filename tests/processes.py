"""The real `midrun` command, as a process."""

import asyncio
import json
import os
import re
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

import httpx
import tomlkit

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT / "samples"
MEDIA = SAMPLES / "conversations"
API_TOKEN = "an-api-token-for-tests"
COMMAND = [sys.executable, "-m", "midrun"]


def environment(**extra):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("MIDRUN_")}
    inherited.pop("PYTHONDONTWRITEBYTECODE", None)  # Hundreds of processes would each compile midrun anew.
    return inherited | {"COLUMNS": "200", "MIDRUN_EMBEDDINGS__MODEL": "none"} | extra


def write_config(folder, **settings):
    (folder / "midrun.toml").write_text(tomlkit.dumps(settings), encoding="utf-8")


def write_lines(path, *records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


@dataclass
class Finished:
    status: int
    out: str
    err: str


async def start(folder, *arguments, command=COMMAND, **env):
    pipe = asyncio.subprocess.PIPE
    return await asyncio.create_subprocess_exec(
        *command,
        *map(str, arguments),
        cwd=folder,
        env=environment(**env),
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background shell has it ignored.
    )


async def midrun(folder, *arguments, stdin=b"", **env):
    process = await start(folder, *arguments, **env)
    out, err = await process.communicate(stdin)
    assert b"Traceback" not in err, err.decode()
    return Finished(process.returncode, out.decode(), err.decode())


class Served:
    """`midrun serve` on the folder's midrun.toml, or another long-running command."""

    def __init__(self, folder, *arguments, **env):
        self.folder = folder
        self.output = ""
        self.process = None
        self._arguments = arguments or ("serve",)
        self._env = env
        self._printed = asyncio.Event()

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *error):
        await self.kill()

    async def spawn(self):
        self._output_from = len(self.output)
        self.process = await start(self.folder, *self._arguments, **self._env)
        self._readers = [asyncio.create_task(self._read(each)) for each in (self.process.stdout, self.process.stderr)]
        self.http = None

    async def start(self):
        await self.spawn()
        if self._arguments[0] != "serve":
            await self.printed("worker is ready")
            return
        self.url = (await self.printed(r"listening on (\S+)"))[1]
        self.http = httpx.AsyncClient(base_url=self.url, headers={"Authorization": f"Bearer {API_TOKEN}"}, timeout=90)

    async def printed(self, pattern):
        """Wait for this start of the process to print something, and return the match."""
        async with asyncio.timeout(60):
            while not (match := re.search(pattern, self.output[self._output_from :])):
                assert not all(reader.done() for reader in self._readers), self.output
                self._printed.clear()
                await self._printed.wait()
        return match

    async def kill(self, how=signal.SIGKILL):
        if self.process.returncode is None:
            self.process.send_signal(how)
        await self.process.wait()
        await asyncio.gather(*self._readers)
        if self.http:
            await self.http.aclose()
        return self.process.returncode

    async def send(self, text=None, session="chat", file=None, **fields):
        fields |= {"session": session} | ({"text": text} if text else {})
        body = {"data": fields, "files": {"file": (file.name, file.read_bytes())}} if file else {"json": fields}
        response = await self.http.post("/v1/messages", **body)
        assert response.status_code == 202, response.text
        return response.json()

    async def replies(self, count=1, session="chat", **params):
        """The texts of the session's first `count` replies, and of any that came with them."""
        found = []
        while len(found) < count:
            query = {"after": found[-1]["id"] if found else 0, "wait": 60, **params}
            new = (await self.http.get(f"/v1/sessions/{session}/replies", params=query)).json()["replies"]
            assert new, f"no reply came\n{self.output}"
            found += new
        return [reply["text"] for reply in found]

    async def _read(self, stream):
        while line := await stream.readline():
            self.output += line.decode()
            self._printed.set()
        asyncio.get_running_loop().call_soon(self._printed.set)
