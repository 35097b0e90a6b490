"""What has been asked and done since the last answer: a run's own part of history, and what earlier runs left open."""

from contextlib import suppress

from midrun.agent.session.run_transactions import Claim
from midrun.agent.tools.base import Tool, ToolFailed
from midrun.memory.values import Answer, Message, Sender, Step, ToolCall


def askers(claim: Claim) -> list[Sender]:
    """Everyone on whose word the model may be acting."""
    asked = [each for each in _since_last_answer(claim) if isinstance(each, Message) and not each.passive]
    return list({message.item.sender.id: message.item.sender for message in reversed(asked)}.values())


def was_left_unknown(call: ToolCall, tool: Tool, claim: Claim, step: Step) -> bool:
    """Arguments are compared as the tool takes them, so that 1057 is "1057" and a default is one spelled out."""
    steps = [each for each in [*_since_last_answer(claim), step] if isinstance(each, Step)]
    for earlier in (each for step in steps for each in step.calls):
        if earlier.status == "unknown" and earlier.name == call.name:
            with suppress(ToolFailed):
                if tool.check(earlier.parsed_arguments or {}) == tool.check(call.parsed_arguments or {}):
                    return True
    return False


def _since_last_answer(claim: Claim) -> list[Message | Step]:
    """Newest first. A person's reply or a command ends a request too."""
    found: list[Message | Step] = []
    for entry in reversed(claim.history):
        value = entry.value
        closes = isinstance(value, Message) and (value.item.role == "team" or value.item.command)
        if isinstance(value, Answer) or (closes and found):
            break
        if isinstance(value, Message | Step):
            found.append(value)
    return found
