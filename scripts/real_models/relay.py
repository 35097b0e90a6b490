# mypy: allow-untyped-calls
"""The real pipeline with a relay in front of the model's server, to watch its requests and to hold them."""

import hashlib
import json
import re
import tempfile
from collections.abc import AsyncIterator, MutableMapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import httpx

from tests.fakes.model import Call, FakeModel
from tests.rig import Rig

OPTIONS = {"temperature": 0, "max_tokens": 80}


class Relay:
    def __init__(self, base_url: str, known: MutableMapping[str, Any] | None = None) -> None:
        """`known` keeps the server's responses: at temperature 0, the same request need not be made twice."""
        self.errors: list[str] = []
        self._url = f"{base_url}/chat/completions"
        self._known = {} if known is None else known

    async def forward(self, call: Call) -> None:
        without_ids = re.sub(r'"(tool_call_)?id": "\w+"', "", json.dumps(call.body))
        key = hashlib.sha256(without_ids.encode()).hexdigest()
        if key not in self._known:
            async with httpx.AsyncClient(timeout=None) as client:
                response = await client.post(self._url, json=call.body)
            self._known[key] = response.json(), response.status_code
        body, status = self._known[key]
        if status != 200:
            self.errors.append(f"HTTP {status}: {body['error']['message']}")
        call.raw(body, status)


@asynccontextmanager
async def open_rig(relay: Relay, gated_tools: Sequence[str] = (), **agent: Any) -> AsyncIterator[Rig]:
    with tempfile.TemporaryDirectory() as folder:
        agent.setdefault("tools", [])
        if gated_tools:
            (chosen := Path(folder, "tools.py")).write_text(f"from tests.gated_tools import {', '.join(gated_tools)}")
            agent["tools"].append(str(chosen))
        async with FakeModel(relay.forward, check_spec=False) as model:
            rig = Rig(Path(folder), model)
            try:
                yield await rig.start({"options": OPTIONS, "timeout": 900}, handoff=False, timeout=900, **agent)
            finally:
                await rig.stop()


async def last_run(rig: Rig) -> dict[str, Any]:
    """The rig's own patience is a test's, and too short for a model on a CPU."""
    while True:
        try:
            return dict((await rig.runs())[-1])
        except TimeoutError:
            continue
