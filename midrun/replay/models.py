"""Which models a replay uses."""

from contextlib import AsyncExitStack

from midrun import wiring
from midrun.agent.knowledge.settings import NO_MODEL, EmbeddingSettings
from midrun.agent.models.settings import ModelSettings
from midrun.errors import UserError
from midrun.memory.sqlite.database import SqliteDatabase
from midrun.replay.judge import Judge
from midrun.replay.options import Options
from midrun.replay.playback import Responses
from midrun.settings import Settings
from midrun.wiring.models import open_model

GRADES_FILE = "grades.db"


def without_model(settings: Settings) -> Settings:
    agents = {
        name: agent.model_copy(update={"model": None, "handler": None}) for name, agent in settings.agents.items()
    }
    none = {"model": ModelSettings(), "judge": None, "embeddings": EmbeddingSettings(model=NO_MODEL)}
    return settings.model_copy(update=none | {"agents": agents})


def as_recorded(settings: Settings, responses: Responses) -> Settings:
    """Another machine has another time zone, and may lack the variables that named the model."""
    model = settings.model
    if responses.model and not (model.is_named or responses.is_recording):
        model = model.overridden_by(ModelSettings(name=responses.model))
    return settings.model_copy(update={"model": model, "timezone": settings.timezone or "UTC"})


def judge_settings(settings: Settings, options: Options) -> ModelSettings | None:
    """The `judge` table goes over the agent's model, unless it names another server or the embedded model."""
    agents, own = settings.model_of(wiring.chosen_agent(settings, options.play.agent)), settings.judge
    chosen = agents if own is None else own if own.base_url or own.is_embedded else agents.overridden_by(own)
    if options.judge and not chosen.is_named:
        raise UserError("--judge needs a model: name one in [model] or [judge]. For a rough first look, name 'local'")
    if chosen.lacks_key and options.calls_model:
        raise UserError("judge.name needs judge.api_key (for OpenAI) or judge.base_url (for another server)")
    return chosen if chosen.is_named else None


class Judging:
    """Opens the judge when it is first needed."""

    def __init__(self, settings: Settings, options: Options, responses: Responses | None, stack: AsyncExitStack):
        self.opened: Judge | None = None
        self._settings = settings
        self._model = judge_settings(settings, options)
        self._jobs = options.jobs
        self._responses = responses
        self._stack = stack

    def judge(self) -> Judge | None:
        if self._model and not self.opened:
            cache = None
            if not self._responses:  # A grade from the cache would be missing from the file.
                wiring.secure_data_dir(self._settings)
                cache = SqliteDatabase(self._settings.data_dir / "cache" / GRADES_FILE)
                self._stack.push_async_callback(cache.close)
            model = (self._responses.open_model if self._responses else open_model)(self._model, self._stack)
            self.opened = Judge(model, self._model, cache, self._jobs)
        return self.opened
