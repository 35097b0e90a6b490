"""What a running tool can know of its run, and ask of it."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from midrun.agent.session import run_transactions
from midrun.agent.tools.base import Toolbox
from midrun.agent.tools.open_requests import askers
from midrun.common.trouble import Outage
from midrun.memory.approvals import Approval
from midrun.memory.sessions import Session
from midrun.memory.values import Item, ToolCall, Usage
from midrun.tool_decorator import Caller
from midrun.values import File

if TYPE_CHECKING:
    from midrun.agent.tools.step import StepRunner


@dataclass
class CallScope:
    runner: "StepRunner"
    call: ToolCall
    one_effect: asyncio.Lock
    files: Mapping[str, File] = field(default_factory=dict)
    approval: Approval | None = None
    hid_the_sender: bool = False
    _inside: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def session(self) -> Session:
        return self.runner.claim.session

    @property
    def asker(self) -> Caller:
        """Nobody, where several are asking."""
        asking, session = askers(self.runner.claim), self.session
        item = asking[0] if len(asking) == 1 else Item("", "")
        return Caller(
            item.sender.id,
            item.sender.name,
            session.key,
            session.channel,
            session.agent,
            session.mode,
            dict(item.context),
        )

    @property
    def caller(self) -> Caller:
        self.hid_the_sender = not self.approval and len(askers(self.runner.claim)) > 1
        return self.approval.caller if self.approval else self.asker

    @property
    def usage(self) -> Usage:
        return self.runner.claim.run.log.usage

    async def flag(self, reason: str) -> None:
        self.runner.raised_flag = True
        await self.runner.db.write(run_transactions.flag_session, self.runner.claim.token, reason)

    async def withdraw(self, tool: str | None) -> int:
        return await self.runner.db.write(run_transactions.withdraw_calls, self.runner.claim.token, tool)

    async def report_outage(self, since: float, outage: Outage) -> None:
        await self.runner.report_outage(since, outage)

    async def run_calls(self, calls: list[ToolCall], toolbox: Toolbox) -> None:
        for call in calls:
            call.parent = self.call.parent or self.call.id
        self.runner.step.calls.extend(calls)
        # A call with side effects holds the lock itself, so those inside it take turns among themselves.
        await self.runner.run_calls(calls, toolbox, self._inside if self.call.side_effects else self.one_effect)
