import pytest

from tests.console.desk import Desk
from tests.pages.browser import browser_flags, page

__all__ = ["browser_flags", "page"]


@pytest.fixture
def desk(rig):
    return Desk(rig)
