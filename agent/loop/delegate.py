"""Another agent as a tool. It has its own instructions, tools and budget, but no inbox and no history."""

from dataclasses import replace
from typing import Any

from midrun.agent.loop.model_loop import ModelLoop
from midrun.agent.loop.wording import SKIPPED
from midrun.agent.models.base import Context, ModelError
from midrun.agent.tools.base import Scope, Tool, ToolFailed, one_text_argument, text_argument
from midrun.common.work_clock import work_limit
from midrun.memory.values import Entry, Note, Step


def as_tool(agent: ModelLoop, description: str) -> Tool:
    async def consult(arguments: dict[str, Any], scope: Scope) -> str:
        try:
            async with work_limit(agent.timeout):
                return await _work(agent, text_argument(arguments, "task"), scope)
        except TimeoutError:
            raise ToolFailed(f"The agent gave no answer within {agent.timeout:g} s.") from None
        except ModelError as error:
            raise ToolFailed(str(error)) from None

    about = "The whole task with every detail it needs: the agent does not see this conversation."
    # It has no side effects of its own: those of its tools are each recorded by the calling run.
    return Tool(one_text_argument(agent.name, description, "task", about), consult, read_only=True, timeout=None)


async def _work(agent: ModelLoop, task: str, scope: Scope) -> str:
    history = [Entry(1, None, Note(task))]
    for _ in range(agent.max_steps):
        specs = [tool.spec for tool in await agent.toolbox.offered()]
        context = Context(agent.instructions, history, specs, scope.usage, scope.session.id, in_chat=False)
        response = await agent.respond(context, scope.session.mode, scope.report_outage)
        if not response.calls:
            return response.text
        await scope.run_calls(response.calls, agent.toolbox)
        if any(call.result == SKIPPED for call in response.calls):
            raise ToolFailed("The agent stopped early, because newer messages have arrived. Read them first.")
        own_calls = [replace(call, parent=None) for call in response.calls]
        history.append(Entry(1, None, Step(own_calls, response.text, response.vendor)))
    raise ToolFailed(f"The agent gave no answer in {agent.max_steps} steps.")
