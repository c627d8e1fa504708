import sys
from contextlib import ExitStack
from uuid import uuid4

import pytest

from harness.loopback import free_port
from harness.processes import Process
from scripts.prepare_programs import find_temporal
from tests.client.conftest import Reviewer
from tests.client.runtimes.desks import EXAMPLES, Desk, TemporalDesk


@pytest.fixture(autouse=True)
def examples(monkeypatch, tmp_path):
    """The examples can be imported, and keep their files in the test's own folder."""
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("PYDANTIC_AI_NO_VERSION_CHECK", "1")


@pytest.fixture(scope="session")
def temporal_address(tmp_path_factory):
    """A real dev server. The SDK's test environment would download one of its own."""
    program, port = find_temporal(), free_port()
    assert program, "Temporal's CLI is missing. `make test` installs it."
    address, own = f"127.0.0.1:{port}", ["--disable-config-env", "--disable-config-file"]
    command = [program, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port), *own]
    command += ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]
    server = Process(command, tmp_path_factory.mktemp("temporal") / "temporal.log")
    with server.start(lambda: f":{port}" in server.output.partition("Server:")[2]):
        yield address


@pytest.fixture
def desk_for(request, monkeypatch):
    """Loads an example afresh, with the fake in place of Loose Ends."""
    with ExitStack() as stack:

        def load(example):
            if example != "temporal":
                return stack.enter_context(Desk(example, monkeypatch))
            monkeypatch.setenv("TEMPORAL_ADDRESS", request.getfixturevalue("temporal_address"))
            monkeypatch.setenv("TEMPORAL_TASK_QUEUE", uuid4().hex)
            return stack.enter_context(TemporalDesk(example, monkeypatch))

        yield load
    for name in [
        name for name in sys.modules if name.endswith("_agent") and (EXAMPLES / f"{name}.py").exists()
    ]:
        del sys.modules[name]


@pytest.fixture(scope="session")
def manager(installation):
    person = installation.add("reviewer", "runtime-tests@example.com")
    installation.add("queue", "runtime-tests", "--owner", person["email"])
    return Reviewer(installation.url, person["token"])
