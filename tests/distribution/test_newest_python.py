"""The wheel on the newest supported Python, with only the dependencies that it declares."""

import subprocess

import pytest
import requests
from uv import find_uv_bin

from loose_ends.demo.shop.orders import Fault
from scripts.prepare_programs import find_python_314
from tests.distribution.wheels import OUTSIDE_THE_CHECKOUT
from tests.loose_ends.demo.harness import Demo
from tests.support.installation import ROOT, wait_until
from tests.support.sizes import size

pytestmark = pytest.mark.full

WITH_HISTORY = size(small=False, full=True)


def test_the_demo_settles_an_order_on_python_3_14(tmp_path, server_wheel):
    python, uv, folder = find_python_314(), find_uv_bin(), tmp_path / "environment"
    assert python, "Python 3.14 is missing. `make python3.14` installs it."
    subprocess.run([uv, "venv", "--python", python, folder], check=True)
    locked = ["--constraint", ROOT / "requirements.lock"]
    subprocess.run([uv, "pip", "install", "--python", folder, *locked, server_wheel], check=True)

    program = folder / "bin" / "loose-ends"
    with Demo(
        tmp_path, history=WITH_HISTORY, executable=program, environment=OUTSIDE_THE_CHECKOUT
    ).start() as demo:
        assert requests.get(demo.url).status_code == 200
        number = demo.sample(Fault.LOST_ANSWER)
        live = demo.escalation(f"order-{number}")
        path = f"/escalations/{live['id']}"

        def decide(kind):
            decision = {"kind": kind, "revision": demo.api("GET", path).json()["revision"]}
            return demo.api("POST", f"{path}/remediations", decision).ok

        # A decision is refused until the one before it has ended.
        wait_until(lambda: decide("verify"), "the check to be requested")
        wait_until(lambda: decide("confirm"), "the charge to be confirmed")
        wait_until(lambda: demo.api("GET", path).json()["outcome"] == "verified", "the escalation to close")
        assert demo.effects(number) == ["reservation", "charge", "email"]

        if WITH_HISTORY:
            demo.wait_for_history()
        assert "Traceback" not in demo.output
