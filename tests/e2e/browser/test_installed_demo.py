"""The demo, installed by pip into a new environment, resolves a timed-out charge in Chromium."""

import subprocess
import sys

import pytest
from playwright.sync_api import expect

from loose_ends.demo.shop.orders import Fault
from tests.distribution.wheels import Environment
from tests.e2e.browser.person import Operator
from tests.loose_ends.demo.harness import Demo
from tests.support.installation import ROOT
from tests.support.sizes import size

pytestmark = pytest.mark.full


def install(source, folder):
    wanted = f"git+{ROOT.as_uri()}"
    if source == "git, with borrowed dependencies":
        Environment(folder).install(wanted)
        return folder / "bin" / "loose-ends"
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    pip = [folder / "bin" / "python", "-m", "pip", "--quiet"]
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, ROOT], check=True)
        [wanted] = folder.glob("*.whl")
    subprocess.run([*pip, "install", "--no-compile", wanted], check=True)
    return folder / "bin" / "loose-ends"


# pip builds the wheel from a git URL too, and the tutorial's test has it install the dependencies.
@pytest.mark.parametrize("source", size(small=["git, with borrowed dependencies"], full=["git", "wheel"]))
def test_the_installed_demo_closes_a_timed_out_charge_with_one_charge(source, tmp_path, browser, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    with Demo(tmp_path, executable=install(source, tmp_path / "environment")).start() as demo:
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
