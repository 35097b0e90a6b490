"""An agent, wired up and ready to run."""

from dataclasses import dataclass, field

from agent.models.base import Responder
from agent.summary import Summarizer
from agent.tools import Toolbox


@dataclass(frozen=True)
class Agent:
    name: str
    responder: Responder
    instructions: str = ""
    toolbox: Toolbox = field(default_factory=Toolbox)
    summarizer: Summarizer | None = None
    max_steps: int = 12
    timeout: float = 180
    live_tools: bool = False
    """Run tools with side effects in test mode too."""
