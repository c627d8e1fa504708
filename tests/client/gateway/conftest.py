from contextlib import ExitStack

import pytest

from tests.client.gateway.desk import Desk
from tests.client.gateway.shop import Shop


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@pytest.fixture
def open_desk(client, fake, shop):
    with ExitStack() as stack:
        yield lambda policy="", **options: stack.enter_context(Desk(client, shop, policy, **options))


@pytest.fixture(params=["handshake", "stateless"])
def desk(request, open_desk):
    """A gateway with no policy, in each revision."""
    return open_desk(revision=request.param)
