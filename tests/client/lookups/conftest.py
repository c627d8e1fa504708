import runpy
from contextlib import ExitStack

import pytest

from harness.processes import ROOT
from loose_ends_client.testing import fake_loose_ends


@pytest.fixture
def example(monkeypatch):
    with ExitStack() as stack:

        def load(name, **environment):
            for variable, value in environment.items():
                monkeypatch.setenv(variable, value)
            names = runpy.run_path(str(ROOT / "examples" / name))
            return names, stack.enter_context(fake_loose_ends(names["loose_ends"]))

        yield load
