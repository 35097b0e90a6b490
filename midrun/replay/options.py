"""What the command line asks of a replay."""

from dataclasses import dataclass
from pathlib import Path

from midrun.errors import UserError
from midrun.intake.recordings.values import ReadOptions, RecordedChat
from midrun.replay.selection import Selection
from midrun.settings import Settings


@dataclass(frozen=True)
class PlayOptions:
    """What changes a conversation's result."""

    agent: str | None = None
    """Without it, each recording's own, or else the default."""
    no_agent: bool = False
    own_history: bool = False
    live_tools: bool = False
    no_model: bool = False
    """The built-in responder answers, and what only a model can do is not expected of it."""


@dataclass(frozen=True)
class Options:
    paths: list[Path]
    out: Path
    reading: ReadOptions
    selection: Selection
    play: PlayOptions
    jobs: int
    timeline: bool | None = None
    compare: Path | None = None
    judge: bool = False
    estimate: bool = False
    record: Path | None = None
    playback: Path | None = None

    @property
    def calls_model(self) -> bool:
        return not (self.playback or self.estimate or self.play.no_model)

    def __post_init__(self) -> None:
        if self.record and self.playback:
            raise UserError("--record and --playback cannot go together")
        needs_model = {"--judge": self.judge, "--record": self.record, "--playback": self.playback}
        for option in (name for name, is_given in needs_model.items() if is_given):
            if self.play.no_agent or self.play.no_model:
                raise UserError(f"{option} cannot go with {'--no-agent' if self.play.no_agent else '--no-model'}")


def agent_of(chat: RecordedChat, settings: Settings, options: PlayOptions) -> str:
    name = options.agent or (not options.no_agent and chat.agent) or settings.default_agent
    if name not in settings.agents:
        raise UserError(f"it was recorded with the agent {name!r}, which the settings lack; --agent NAME picks another")
    return name
