"""The stretch of history that a function answers. It can begin before its run, where that goes on with earlier work."""

from midrun import values
from midrun.agent.handlers.messages import is_said, public_message
from midrun.agent.run import Run
from midrun.agent.tools.base import Tool
from midrun.memory import approvals, history, runs
from midrun.memory.database import Tx
from midrun.memory.values import Answer, Entry, Message, Step, ToolCall


class Request:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.messages: list[values.Message] = []
        self.history: list[values.Message] = []
        self.returned: dict[str, object] = {}
        """What this process has seen the side effects return, by the call's id."""
        self._earlier: list[Entry] = []
        self._public: dict[int, values.Message] = {}

    @property
    def entries(self) -> list[Entry]:
        return [*self._earlier, *(each for each in self.run.entries if each.id > self.run.began_after)]

    async def refresh(self) -> None:
        """Take in what the run has read."""
        run = self.run
        if _may_continue(run.entries, run.began_after):
            self._earlier = await run.store.db.read(_before, run.session.id, run.began_after, run.session.context_after)
        start = self._earlier[0].id - 1 if self._earlier else run.began_after
        latest: dict[str, values.Message] = {}
        before = []
        for entry in [*(each for each in run.entries if each.id <= start), *self.entries]:
            if not is_said(value := entry.value):
                continue
            if entry.id not in self._public:
                self._public[entry.id] = await public_message(value, run.store.files)
            if entry.id > start and isinstance(value, Message) and value.is_request:
                latest.pop(value.ref, None)  # An edit moves to the end.
                latest[value.ref] = self._public[entry.id]
            else:
                before.append(self._public[entry.id])
        self.messages, self.history = list(latest.values()), before

    def effects_like(self, call: ToolCall, tool: Tool) -> list[ToolCall]:
        """The same side effect, each time that it was made, or may have been."""
        calls = [each for entry in self.entries if isinstance(entry.value, Step) for each in entry.value.calls]
        made = [each for each in calls if each.side_effects and each.status in ("done", "withheld", "unknown")]
        named = [each for each in made if each.name == call.name]
        arguments = tool.canonical(call.parsed_arguments or {}) if named else ""
        return [each for each in named if tool.canonical(each.parsed_arguments or {}) == arguments]

    def was_declined_before(self, call: ToolCall, tool: Tool) -> bool:
        """A run knows only the decisions that it has read itself."""
        for entry in reversed(self.entries):
            decision = entry.value.item.decision if isinstance(entry.value, Message) else None
            if decision and (decision.tool, decision.arguments) == (
                call.name,
                tool.canonical(call.parsed_arguments or {}),
            ):
                return decision.verdict != "approved" and entry.id <= self.run.began_after
        return False


def _may_continue(entries: list[Entry], began_after: int) -> bool:
    """False for the usual run, which spares it a look at the store."""
    before = next((each.value for each in reversed(entries) if each.id <= began_after and each.run_id), None)
    own = [each.value for each in entries if each.id > began_after]
    return not isinstance(before, Answer | None) or any(
        isinstance(each, Message) and each.item.decision for each in own
    )


def _before(tx: Tx, session_id: int, began_after: int, floor: int) -> list[Entry]:
    """The entries before the run that belong to its request. None of them is at or before `floor`."""
    start = began_after
    while (earlier := max(_earliest_start(tx, session_id, start), floor)) < start:
        start = earlier
    return history.entries(tx, session_id, start, began_after) if start < began_after else []


def _earliest_start(tx: Tx, session_id: int, start: int) -> int:
    starts = [start]
    for entry in history.entries(tx, session_id, start):
        decision = entry.value.item.decision if isinstance(entry.value, Message) else None
        if decision and (approval := approvals.table.get(tx, decision.approval)):
            starts.append(approval.history_after)
    before = history.entries(tx, session_id, 0, start, limit=10) if start else []
    for entry in [each for each in before if not (isinstance(each.value, Message) and each.value.item.notifies)][-1:]:
        is_open = isinstance(entry.value, Step) or (isinstance(entry.value, Message) and not entry.value.passive)
        run = runs.table.get(tx, entry.run_id) if is_open else None
        # A run that failed has had its notice. Its messages would only make the next one fail too.
        if run and run.status in ("completed", "taken_over"):
            starts.append(run.history_after)
    return min(starts)
