"""A real server exports to a collector on loopback."""

import re
import signal
from pathlib import Path

import pytest
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from midrun.common.tracing import CONTENT_VARIABLE
from tests.fakes.server import Server
from tests.processes import API_TOKEN, Served, midrun, write_config


class Collector(Server):
    def __init__(self):
        super().__init__()
        self.spans = []

    async def handle(self, request):
        sent = ExportTraceServiceRequest.FromString(await request.read())
        self.spans += [span for each in sent.resource_spans for scope in each.scope_spans for span in scope.spans]
        return web.Response()


@pytest.mark.parametrize("with_content", [False, True])
async def test_one_trace_runs_from_acceptance_to_delivery_and_money_is_counted(tmp_path, model, with_content):
    model.script = lambda call: (
        call.answer("Walrus.") if call.results else call.call_tools(("invoice", {"order": "narwhal"}))
    )
    write_config(
        tmp_path,
        model={
            "name": "fake",
            "base_url": model.base_url,
            "api_key": "a-model-key",
            "price": {"input": 1000, "output": 4000},
        },
        http={"port": 0, "token": API_TOKEN},
        agents={"default": {"tools": [str(Path(__file__).with_name("shop_tools.py"))]}},
    )
    async with Collector() as collector:
        variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, CONTENT_VARIABLE: str(with_content)}
        async with Served(tmp_path, **variables) as server:
            await server.send("Where is the penguin?", session="+15550100")
            await server.replies(session="+15550100")
            assert 'midrun_cost_total{agent="default"} 0.06' in (await server.http.get("/metrics")).text
            await server.kill(signal.SIGTERM)
    spans = {span.name: span for span in collector.spans}
    parents = {
        name: next((n for n, each in spans.items() if each.span_id == span.parent_span_id), None)
        for name, span in spans.items()
    }
    run = "invoke_agent default"
    assert parents == {
        "accept http": None,
        run: "accept http",
        "chat fake": run,
        "execute_tool invoice": run,
        "deliver http": run,
    }
    assert {each.key: each.value.int_value for each in spans["chat fake"].attributes}["gen_ai.usage.input_tokens"] == 10
    found = set(re.findall(f"penguin|narwhal|Walrus|15550100|a-model-key|{API_TOKEN}", str(collector.spans)))
    assert found == ({"penguin", "narwhal", "Walrus"} if with_content else set())
    assert '"cost": 0.06' in (await midrun(tmp_path, "runs", "--json")).out
