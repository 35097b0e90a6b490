"""Checks that a model answers, really calls tools and really sees: a server can ignore either in silence."""

import base64
import io
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack

import PIL.Image

from midrun.agent.models.base import Image, Model, ModelError, Prompt, ToolSpec, UserTurn
from midrun.agent.models.local.weights import embedded_cost
from midrun.agent.models.settings import EMBEDDED, ModelSettings
from midrun.agent.tools.base import one_text_argument
from midrun.common.finding import Finding
from midrun.common.trouble import Outage
from midrun.wiring.models import open_model

SYSTEM = "You are a helpful assistant."


async def check_model(settings: ModelSettings, tools: Mapping[str, list[ToolSpec]]) -> AsyncIterator[Finding]:
    if not settings.is_named:
        fix = (
            "Set model.name, with model.api_key for OpenAI or model.base_url for another server. "
            f'Or try model.name = "{EMBEDDED}": a small model that runs here, with no key ({embedded_cost()}).'
        )
        yield Finding("note", "Model", "none is named, so the built-in responder answers", fix)
        return
    async with AsyncExitStack() as stack:
        model = open_model(settings, stack)
        subject = f"Model {model.name}"
        try:
            await model.complete(Prompt(SYSTEM, [UserTurn(["Reply with the one word: ready"])]))
        except (ModelError, Outage) as error:
            fix = "Check model.name, model.api_key and model.base_url, which usually ends in /v1."
            if settings.is_embedded:
                fix = "A download goes on from where it stopped. Or name a server's model in [model]."
            yield Finding("FAIL", subject, str(error), fix)
            return
        yield Finding("ok", subject, "answers")
        yield await _check_tools(model, subject)
        for agent, specs in tools.items():
            try:
                await model.complete(Prompt(SYSTEM, [UserTurn(["Reply with the one word: ready"])], specs))
            except (ModelError, Outage) as error:
                yield Finding(
                    "FAIL", subject, f"refuses the tools of agent {agent}: {error}", "Mend the tool that it names."
                )
        if settings.is_embedded:
            fix = "Name a larger model before customers rely on the answers."
            yield Finding("note", subject, "is small: it can invent facts, and reads only the text of pictures", fix)
        if settings.sees:
            yield await _check_sight(model, subject)


async def _check_tools(model: Model, subject: str) -> Finding:
    tool = one_text_argument("lookup_order", "Get the status of an order.", "order_id", "The order's number.")
    fix = "Use a model with tools. llama.cpp needs --jinja and a template for them; vLLM, --enable-auto-tool-choice."
    try:
        response = await model.complete(Prompt(SYSTEM, [UserTurn(["Call lookup_order for order 1042."])], [tool]))
    except (ModelError, Outage) as error:
        return Finding("FAIL", subject, f"refuses tools: {error}", fix)
    if not any(call.name == tool.name for call in response.calls):
        return Finding("FAIL", subject, "did not call a tool when told to", fix)
    return Finding("ok", subject, "calls tools")


async def _check_sight(model: Model, subject: str) -> Finding:
    picture = io.BytesIO()
    PIL.Image.new("RGB", (224, 224), (0, 170, 0)).save(picture, "PNG")
    image = Image(f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}")
    fix = "Set model.vision = false, so that it gets the text of images; or use a model that sees."
    try:
        response = await model.complete(Prompt(SYSTEM, [UserTurn([image, "What colour is this image? One word."])]))
    except (ModelError, Outage) as error:
        return Finding("FAIL", subject, f"refuses images: {error}", fix)
    if "green" not in response.text.lower():
        return Finding("FAIL", subject, "did not see the test image", fix)
    return Finding("ok", subject, "sees images")
