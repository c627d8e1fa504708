import pytest

from tests.support.providers.localstripe import running_localstripe
from tests.support.providers.wordpress import running_wordpress


@pytest.fixture(scope="module")
def wordpress():
    with running_wordpress() as site:
        yield site


@pytest.fixture(scope="module")
def localstripe(tmp_path_factory):
    with running_localstripe(tmp_path_factory.mktemp("localstripe")) as stripe:
        yield stripe
