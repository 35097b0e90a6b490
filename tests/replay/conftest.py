import pytest

from tests.fakes.model import echo
from tests.processes import midrun, read_lines, write_config, write_lines


@pytest.fixture
def replay(tmp_path, model):
    write_config(tmp_path, model={"name": "fake", "base_url": model.base_url, "retries": 0})
    model.script, model.check_spec = echo, False

    async def run(*records, arguments=(), **variables):
        if records:
            write_lines(tmp_path / "chat.jsonl", *records)
        result = await midrun(tmp_path, "replay", "chat.jsonl", "--out", "out", *arguments, **variables)
        for name in ("runs", "messages"):
            setattr(result, name, read_lines(path) if (path := tmp_path / f"out/{name}.jsonl").exists() else None)
        return result

    return run
