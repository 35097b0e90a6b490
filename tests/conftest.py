from contextlib import AsyncExitStack

import pytest

from tests.fakes.model import FakeModel
from tests.fakes.telegram import TOKEN, FakeTelegram
from tests.processes import API_TOKEN, Served, write_config


@pytest.fixture
async def model():
    async with FakeModel() as fake:
        yield fake
    assert fake.violations == []


@pytest.fixture
async def telegram():
    async with FakeTelegram() as fake:
        yield fake
    assert fake.violations == []


@pytest.fixture
async def serve(tmp_path, model, telegram):
    """Starts `midrun serve` against the fakes. Each keyword adds to a table of the settings."""
    async with AsyncExitStack() as stack:
        servers = []

        async def start(*arguments, **tables):
            settings = {
                "model": {"name": "fake", "base_url": model.base_url, "retries": 0},
                "telegram": {"token": TOKEN, "api_url": telegram.url, "allow": ["*"]},
                "http": {"port": 0, "token": API_TOKEN},
            }
            for name, value in tables.items():
                settings[name] = settings.get(name, {}) | value if isinstance(value, dict) else value
            write_config(tmp_path, **{name: value for name, value in settings.items() if value is not None})
            servers.append(await stack.enter_async_context(Served(tmp_path, "serve", *arguments)))
            return servers[-1]

        yield start
    for server in servers:
        assert TOKEN.partition(":")[2] not in server.output
        assert API_TOKEN not in server.output
        assert "Traceback" not in server.output
