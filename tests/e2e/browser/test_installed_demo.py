"""The demo, installed into a new environment, resolves a timed-out charge in Chromium."""

import subprocess
import sys

import pytest
from playwright.sync_api import expect
from uv import find_uv_bin

from loose_ends.demo.shop.orders import Fault
from scripts.prepare_programs import find_python_314
from tests.distribution.wheels import OUTSIDE_THE_CHECKOUT
from tests.e2e.browser.person import Operator
from tests.loose_ends.demo.harness import Demo
from tests.support.installation import ROOT
from tests.support.migrated import copy_migrated_cluster
from tests.support.sizes import size

pytestmark = pytest.mark.full

GIT = f"git+{ROOT.as_uri()}"
# Otherwise it starts from a migrated database, and adds no sample history.
FROM_NOTHING = size(small=False, full=True)


def from_git_on_python_3_14(folder):
    python, uv = find_python_314(), find_uv_bin()
    assert python, "Python 3.14 is missing. `make python3.14` installs it."
    subprocess.run([uv, "venv", "--python", python, folder], check=True)
    locked = ["--constraint", ROOT / "requirements.lock"]
    subprocess.run([uv, "pip", "install", "--python", folder, *locked, GIT], check=True)


def from_git_with_pip(folder):
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin" / "pip", "install", "--quiet", "--no-compile", GIT], check=True)


# The tutorial's test has pip install a checkout, and starts from an empty database.
@pytest.mark.parametrize(
    "install", size(small=[from_git_on_python_3_14], full=[from_git_on_python_3_14, from_git_with_pip])
)
def test_the_installed_demo_closes_a_timed_out_charge_with_one_charge(install, tmp_path, browser):
    install(tmp_path / "environment")
    program = tmp_path / "environment" / "bin" / "loose-ends"
    demo = Demo(tmp_path, history=FROM_NOTHING, executable=program, environment=OUTSIDE_THE_CHECKOUT)
    if not FROM_NOTHING:
        copy_migrated_cluster(demo.data_dir)
    with demo.start():
        person = Operator(browser, demo.url, demo.email, demo.password)
        person.stay_after_deciding()
        person.open("EUR 1,240.00")
        expect(person.verdict).to_have_css("display", "grid")
        person.act("Check again", "Ask the agent to check")
        expect(person.verdict).to_contain_text("it happened")
        person.act("Continue", "Continue now")
        expect(person.verdict).to_contain_text("Closed: completed")
        assert person.never_reloaded() and person.errors == []
        assert demo.effects(demo.sample(Fault.LOST_ANSWER)) == ["reservation", "charge", "email"]
        if FROM_NOTHING:
            demo.wait_for_history()
        assert "Traceback" not in demo.output
