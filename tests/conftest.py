import os
from contextlib import AsyncExitStack

import pytest

from midrun.common.telemetry import disable_onnx_telemetry
from tests.fakes.model import FakeModel
from tests.fakes.telegram import TOKEN, FakeTelegram
from tests.postgres import Postgres, programs
from tests.processes import API_TOKEN, Served, write_config
from tests.rig import Rig

disable_onnx_telemetry()  # Some tests import the speech libraries directly.
# Or every test with a knowledge folder would download a model. Those of tests/knowledge choose their own.
os.environ["MIDRUN_EMBEDDINGS__MODEL"] = "none"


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


@pytest.fixture(scope="session")
def postgres():
    if programs() is None:
        pytest.skip("PostgreSQL's server programs are not installed")
    with Postgres() as server:
        yield server


@pytest.fixture
def database_url(request):
    """SQLite. Tests marked `both_databases` also get a new PostgreSQL database."""
    on_postgres = getattr(request, "param", None) == "postgres"
    return request.getfixturevalue("postgres").new_database() if on_postgres else None


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_databases") and "database_url" in metafunc.fixturenames:
        metafunc.parametrize("database_url", ["sqlite", "postgres"], indirect=True)


@pytest.fixture
def rig_class():
    return Rig


@pytest.fixture
async def rig(rig_class, tmp_path, model, database_url):
    rig = rig_class(tmp_path, model, database_url)
    yield rig
    for use in rig.tools_used:
        use.result.cancel()
    await rig.stop()


@pytest.fixture
async def serve(tmp_path, model, telegram, database_url):
    """Starts `midrun serve` against the fakes. Each keyword adds to a table of the settings."""
    async with AsyncExitStack() as stack:
        servers = []

        async def start(*arguments, **tables):
            settings = {
                "model": {"name": "fake", "base_url": model.base_url, "retries": 0},
                "telegram": {"token": TOKEN, "api_url": telegram.url, "allow": ["*"]},
                "http": {"port": 0, "token": API_TOKEN},
                "database_url": database_url,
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
