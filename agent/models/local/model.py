"""The embedded model behind the interface of every other."""

import asyncio
import threading
from concurrent.futures import Future
from functools import cache

from midrun.agent.models.base import Blind, Prompt, Response
from midrun.agent.models.local import plan, template, weights
from midrun.agent.models.local.batcher import MOST_CALLS
from midrun.agent.models.local.writer import CONTEXT_TOKENS, Engine, Writer
from midrun.common.model_cache import cache_folder
from midrun.common.trouble import Outage
from midrun.common.work_clock import queued, waiting

ANSWER_TOKENS = 512


class LocalModel:
    name = weights.NAME

    def __init__(self, answer_tokens: int = ANSWER_TOKENS) -> None:
        self._answer_tokens = min(answer_tokens, CONTEXT_TOKENS // 2)
        # Held from a plan to its response, or the queue would push the prompt out of the cache between them.
        self._turns = asyncio.Semaphore(MOST_CALLS)

    async def complete(self, prompt: Prompt) -> Response:
        if prompt.images:
            raise Blind("the embedded model takes no images")
        with waiting():
            engine = await loaded_engine()
        async with queued(self._turns):
            writer = Writer(engine, template.render(prompt), self._answer_tokens)
            thought, written = await plan.respond(prompt, writer)
        text, calls = template.parse(written)
        # Shown again with its calls, the plan keeps the next step on course, and all of this one in the cache.
        vendor = {template.PLAN: thought} if thought and calls else {}
        return Response(text, calls, vendor, writer.usage, writer.was_cut_off)


async def loaded_engine() -> Engine:
    """All agents of a process share one. Raises Outage, and the next call tries again."""
    try:
        return await asyncio.wrap_future(_loading())
    except Outage:
        _loading.cache_clear()
        raise


@cache
def _loading() -> Future[Engine]:
    loading: Future[Engine] = Future()
    loading.set_running_or_notify_cancel()  # It goes on when the call that began it is cancelled.

    def load() -> None:
        try:
            loading.set_result(Engine(weights.converted_model()))
        except Outage as outage:
            loading.set_exception(outage)
        except Exception as error:  # ONNX Runtime's errors have no common base
            folder = cache_folder(weights.KEY)
            cause = f"the embedded model cannot be loaded; delete {folder} to fetch it anew: {error}"
            loading.set_exception(Outage(cause, needs_person=True))

    threading.Thread(target=load, name="model-loading", daemon=True).start()  # A download must not hold up an exit.
    return loading
