import pytest

from tests.e2e.api.callers import add_agent, add_manager
from tests.support.callback_listener import Listener


@pytest.fixture(scope="session")
def agent(installation):
    return add_agent(installation)


@pytest.fixture(scope="session")
def manager(installation):
    return add_manager(installation)


@pytest.fixture
def listener():
    with Listener() as listening:
        yield listening
