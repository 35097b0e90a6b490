"""What to ask an agent in the playground, from its knowledge and its tools."""

import re

from midrun.agent.agents import Agent
from midrun.agent.loop.model_loop import ModelLoop
from midrun.agent.tools import hand_to_person, withdraw

OF_EACH_KIND = 3
LONGEST = 80
FOR_ANY_AGENT = "What can you help me with?"

_NOT_ASKED_FOR = ("search_knowledge", withdraw.TOOL.spec.name, hand_to_person.TOOL.spec.name)


def suggestions(agent: Agent) -> list[str]:
    if not isinstance(agent, ModelLoop):
        return [FOR_ANY_AGENT]
    headings = [each for each in agent.headings() if 0 < len(each) <= LONGEST]
    spread = headings[:: max(len(headings) // OF_EACH_KIND, 1)][:OF_EACH_KIND]
    questions = [each if each.endswith("?") else f"Tell me about {_in_a_sentence(each)}." for each in spread]
    tools = {tool.spec.name: tool.spec.description for tool in agent.toolbox.own}
    # A tool's description begins as a command: "Cancel an order."
    deeds = [re.split(r"\.(?:\s|$)|\n", text)[0] for name, text in tools.items() if name not in _NOT_ASKED_FOR]
    questions += [f"Can you {_in_a_sentence(each)}?" for each in deeds if 0 < len(each) <= LONGEST][:OF_EACH_KIND]
    person = ["I would like to talk to a person."] if hand_to_person.TOOL.spec.name in tools else []
    return (questions or [FOR_ANY_AGENT]) + person


def _in_a_sentence(words: str) -> str:
    """Further capitals suggest a name."""
    return words.lower() if words == words.capitalize() else words
