"""Opens the model that the settings name."""

from contextlib import AsyncExitStack

from midrun.agent.models.base import Model
from midrun.agent.models.settings import OPENAI_URL, ModelSettings
from midrun.common.setting_types import revealed


def open_model(settings: ModelSettings, stack: AsyncExitStack) -> Model:
    # Both kinds are slow to import, and several commands need no model.
    if settings.is_embedded:
        from midrun.agent.models.local.model import ANSWER_TOKENS, LocalModel

        return LocalModel(settings.options.get("max_tokens", ANSWER_TOKENS))

    from midrun.agent.models.chat_completions import ChatModel
    from midrun.agent.models.endpoint import Endpoint, EndpointOptions
    from midrun.agent.models.responses import ResponsesModel

    endpoint = Endpoint(
        EndpointOptions(
            settings.name or "default",  # A server that holds one model does not care for its name.
            settings.base_url or OPENAI_URL,
            revealed(settings.api_key),
            settings.timeout,
            settings.max_concurrent,
            settings.options,
        )
    )
    stack.push_async_callback(endpoint.close)
    return ChatModel(endpoint) if settings.api == "chat" else ResponsesModel(endpoint)
