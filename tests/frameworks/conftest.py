import os

import pytest

from midrun.agent.session import approvals as deciding
from midrun.memory import approvals
from tests.rig import Rig

OFFLINE = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}
os.environ.update(OFFLINE)


class HandlerRig(Rig):
    async def start_with(self, handler, **settings):
        self._handler = handler
        return await self.start(**settings)

    async def waiting(self):
        await self.idle()
        return await self.db.read(approvals.waiting)

    async def decide(self, approved, nth=0):
        await self.db.write(deciding.decide, (await self.waiting())[nth].id, approved, "Dana")

    async def flag(self):
        return (await self.idle()).session.flag

    async def statuses(self):
        return [[call["status"] for call in run["tool_calls"]] for run in await self.runs()]

    @property
    def used(self):
        return [f"{use.name} {use.order}" for use in self.tools_used]

    def finish_tools_at_once(self):
        self.on_tool = lambda use: use.finish(f"{use.name} {use.order} went well")

    async def _open(self):
        self.settings.agents["default"].handler = self._handler
        await super()._open()


@pytest.fixture
def rig_class():
    return HandlerRig
