import pytest

from midrun.agent.session import delays
from midrun.common import breaker, retry


@pytest.fixture
def hurried(monkeypatch):
    """For the pipeline in this process: the policy's seconds become hundredths."""
    monkeypatch.setattr(retry, "FIRST_PAUSE", 0.005)
    for module, names in [
        (breaker, ["SHORTEST_GAP", "LONGEST_GAP", "NEUTRAL_AFTER", "OWN_AFTER_SECONDS"]),
        (delays, ["NOTICE_AFTER", "FLAG_AFTER"]),
    ]:
        for name in names:
            monkeypatch.setattr(module, name, getattr(module, name) / 100)
