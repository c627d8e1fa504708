import pytest

from tests.distribution.wheels import build_server_wheel


@pytest.fixture(scope="session")
def server_wheel(tmp_path_factory):
    return build_server_wheel(tmp_path_factory.mktemp("server-wheel"))
