"""What has been asked and done since the last answer: a run's own part of history, and what earlier runs left open."""

from midrun.agent.session.run_transactions import Claim
from midrun.agent.tools.base import Tool
from midrun.memory.values import Answer, Decision, Item, Message, Step, ToolCall


def askers(claim: Claim) -> list[Item]:
    """The last message of everyone on whose word the model may be acting."""
    asked = [each.item for each in _since_last_answer(claim) if isinstance(each, Message) and each.is_request]
    if not asked:  # A decision has started the run, which goes on with the request before it.
        for entry in reversed(claim.history):
            if isinstance(entry.value, Message) and entry.value.is_request:
                in_that_run = [each.value for each in reversed(claim.history) if each.run_id == entry.run_id]
                asked = [each.item for each in in_that_run if isinstance(each, Message) and each.is_request]
                break
    return list({item.sender.id: item for item in reversed(asked)}.values())


def decisions(claim: Claim) -> list[Decision]:
    return [
        each.item.decision for each in _since_last_answer(claim) if isinstance(each, Message) and each.item.decision
    ]


def same_calls(call: ToolCall, tool: Tool, claim: Claim, step: Step) -> list[ToolCall]:
    steps = [each for each in [*_since_last_answer(claim), step] if isinstance(each, Step)]
    named = [each for step in steps for each in step.calls if each.name == call.name and each is not call]
    arguments = tool.canonical(call.parsed_arguments or {}) if named else ""
    return [each for each in named if tool.canonical(each.parsed_arguments or {}) == arguments]


def _since_last_answer(claim: Claim) -> list[Message | Step]:
    """Newest first. A person's reply or a command ends a request too."""
    found: list[Message | Step] = []
    for entry in reversed(claim.history):
        value = entry.value
        closes = isinstance(value, Message) and (value.item.is_team_answer or value.item.command)
        if isinstance(value, Answer) or (closes and found):
            break
        if isinstance(value, Message | Step):
            found.append(value)
    return found
