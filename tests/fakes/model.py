"""An OpenAI-compatible server with both APIs, as strict as the strictest real ones."""

import asyncio
import itertools
import json
import re
from functools import cache

from aiohttp import web
from jsonschema import Draft202012Validator

from tests.fakes.server import Server, spec

_ids = itertools.count(1)


class Call:
    """A request that waits for the test, or the server's script, to answer it."""

    def __init__(self, body, headers):
        self.body = body
        self.headers = headers
        self.messages = body["messages"] if "messages" in body else _as_messages(body)
        self.prompt_tokens = 10
        self.cancelled = asyncio.Event()
        self.response = asyncio.get_running_loop().create_future()

    @property
    def text(self):
        """All that follows the system message."""
        return "\n".join(_text(message) for message in self.messages[1:])

    @property
    def system(self):
        return self.messages[0]["content"]

    @property
    def last(self):
        return _text(self.messages[-1])

    @property
    def is_neutral(self):
        return self.text == "Say OK."

    @property
    def results(self):
        return [message["content"] for message in self.messages if message["role"] == "tool"]

    @property
    def images(self):
        parts = [
            part for message in self.messages if isinstance(message["content"], list) for part in message["content"]
        ]
        return [part["image_url"] for part in parts if "image_url" in part]

    @property
    def tool_names(self):
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools", [])]

    def answer(self, text, finish="stop", **extra):
        self._respond({"content": text, **extra}, finish)

    def call_tools(self, *calls, finish="tool_calls", **extra):
        """Each call is a name and its arguments, as a dict or as raw text."""
        asked = [
            {
                "id": f"call_{next(_ids)}",
                "type": "function",
                "function": {"name": name, "arguments": given if isinstance(given, str) else json.dumps(given)},
                **(vendor[0] if vendor else {}),
            }
            for name, given, *vendor in calls
        ]
        self._respond({"content": None, "tool_calls": asked, **extra}, finish)

    def fail(self, status, message="It went wrong.", headers=None, **fields):
        self.raw({"error": {"message": message, **fields}}, status, headers)

    def raw(self, body, status=200, headers=None):
        if not self.response.done():
            self.response.set_result(web.json_response(body, status=status, headers=headers))

    def _respond(self, message, finish):
        if self.body.get("stream") and not self.response.done():
            chunk = json.dumps({"choices": [{"index": 0, "delta": message, "finish_reason": finish}]})
            events = f"data: {chunk}\n\ndata: [DONE]\n\n"
            self.response.set_result(web.Response(text=events, content_type="text/event-stream"))
            return
        if "messages" in self.body:
            choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
            usage = {"prompt_tokens": self.prompt_tokens, "completion_tokens": 5}
            about = {"id": f"chat_{next(_ids)}", "object": "chat.completion", "created": 1, "model": self.body["model"]}
            self.raw(about | {"choices": [choice], "usage": usage | {"total_tokens": self.prompt_tokens + 5}})
            return
        output = [message["reasoning"]] if "reasoning" in message else []
        if message["content"]:
            output.append({"type": "message", "content": [{"type": "output_text", "text": message["content"]}]})
        output += [
            {"type": "function_call", "call_id": each["id"], **each["function"]}
            for each in message.get("tool_calls", [])
        ]
        incomplete = {"reason": "max_output_tokens"} if finish == "length" else None
        self.raw(
            {"output": output, "incomplete_details": incomplete, "usage": {"input_tokens": 10, "output_tokens": 5}}
        )


def rejecting(word):
    """A script for a provider whose content policy refuses any request with that word in it."""
    return lambda call: call.fail(400, "Flagged.", code="content_policy") if word in call.text else echo(call)


def echo(call):
    call.answer(f"You said: {call.last}")


class FakeModel(Server):
    def __init__(self, script=None, check_spec=True):
        """Without a script, each call waits for the test to take it with `next_call`."""
        super().__init__()
        self.script = script
        self.calls = []
        self._taken = 0
        self.check_spec = check_spec
        self.check_order = True
        self.trouble = None
        """An async function of the raw request that can answer in the server's place."""

    @property
    def base_url(self):
        return f"{self.url}/v1"

    async def next_call(self):
        await self.until(lambda: len(self.calls) > self._taken)
        self._taken += 1
        return self.calls[self._taken - 1]

    async def handle(self, request):
        if self.trouble and (response := await self.trouble(request)) is not None:
            return response
        schema = {"/v1/chat/completions": "CreateChatCompletionRequest", "/v1/responses": "CreateResponse"}.get(
            request.path
        )
        if schema is None or request.content_type != "application/json":
            return web.json_response({"error": {"message": "Unknown path or content type."}}, status=404)
        call = Call(await request.json(), request.headers)
        if problem := (self.check_order and _broken_rule(call)) or (self.check_spec and _off_spec(schema, call.body)):
            self.violations.append(problem)
            return web.json_response({"error": {"message": problem, "param": "messages"}}, status=400)
        self.calls.append(call)
        self.notify()
        try:
            if self.script and asyncio.iscoroutine(scripted := self.script(call)):
                await scripted
            return await call.response
        except asyncio.CancelledError:
            call.cancelled.set()
            raise


def _text(message):
    """Without the time of day, which no test could foresee."""
    content = message["content"]
    text = "\n".join(part.get("text", "") for part in content) if isinstance(content, list) else content or ""
    return re.sub(r"\(It is \w+day [^)]*\)\s*", "", text)


def _as_messages(body):
    messages = [{"role": "system", "content": body["instructions"]}]
    for item in body["input"]:
        if item.get("type") == "function_call":
            if messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": ""})
            messages[-1].setdefault("tool_calls", []).append({"id": item["call_id"], "function": item})
        elif item.get("type") == "function_call_output":
            messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]})
        elif "role" in item:
            messages.append(dict(item))
    return messages


def _broken_rule(call):
    follows = {"system": {"user"}, "user": {"assistant"}, "assistant": {"user", "tool"}, "tool": {"tool", "assistant"}}
    owed = []
    for before, message in itertools.pairwise(call.messages):
        role = message["role"]
        if role not in follows[before["role"]]:
            return f"a {role} message follows a {before['role']} message"
        if (owed or role == "tool") and (not owed or message.get("tool_call_id") != owed.pop(0)):
            return "tool calls must be followed directly by one result each"
        if role != "user" and isinstance(message["content"], list):
            return "only a user message can hold images"
        if role != "tool" and not message["content"] and not message.get("tool_calls"):
            return "a message is empty"
        for asked in message.get("tool_calls", []):
            owed.append(asked["id"])
            try:
                json.loads(asked["function"]["arguments"])
            except ValueError:
                return "a tool call's arguments are not JSON"
    if owed or call.messages[-1]["role"] not in ("user", "tool"):
        return "the conversation must end with a user or tool message"
    for tool in call.body.get("tools", []):
        if problem := _incomplete(tool.get("function", tool)["parameters"]):
            return problem
    return next(
        (f"bad tool name {name}" for name in call.tool_names if not re.fullmatch(r"[\w-]{1,64}", name, re.A)), None
    )


def _incomplete(schema):
    if isinstance(schema, dict):
        if schema.get("type") == "object" and "properties" not in schema:
            return "object schema missing properties"
        if schema.get("type") == "array" and "items" not in schema:
            return "array schema missing items"
    inner = schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ()
    return next(filter(None, map(_incomplete, inner)), None)


@cache
def _validator(schema):
    document = spec("openai-openapi.json")
    # The Responses schema has a `oneOf` whose branches overlap, so that no message could pass it as written.
    components = document and json.loads(json.dumps(document["components"]).replace('"oneOf"', '"anyOf"'))
    return components and Draft202012Validator({"$ref": f"#/components/schemas/{schema}", "components": components})


def _off_spec(schema, body):
    error = next(validator.iter_errors(body), None) if (validator := _validator(schema)) else None
    return error and f"{error.json_path}: {error.message[:300]}"
