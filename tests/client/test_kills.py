"""kill -9 at every journal write and around every provider call, then a restart."""

import json
import subprocess
import sys

import pytest

from tests.client.shop import STEPS

pytestmark = pytest.mark.full


def run_victim(*arguments, environment):
    command = [sys.executable, "-m", "tests.client.victim", *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def matrix(story, tmp_path):
    endings = run_victim("matrix", tmp_path, story, environment={"PYTHONPATH": ":".join(sys.path)})
    assert len(endings) > 20
    return endings


def test_with_working_checks_every_kill_ends_complete(tmp_path):
    assert {(status, *effects) for status, effects in matrix("plain", tmp_path)} == {("completed", *STEPS)}


def test_with_working_checks_every_kill_of_a_failing_transaction_ends_compensated(tmp_path):
    endings = {(status, *effects) for status, effects in matrix("refused", tmp_path)}
    assert endings == {("compensated", "reserve", "charge", "refund", "release")}


def test_without_checks_every_kill_ends_complete_or_escalated_with_no_effect_twice(tmp_path):
    endings = matrix("unchecked", tmp_path)
    assert {status for status, _ in endings} == {"completed", "escalated"}
    for status, effects in endings:
        assert effects == (STEPS if status == "completed" else STEPS[: len(effects)])


@pytest.mark.parametrize(
    ("place", "effects", "state"),
    [("before charge", ["reserve"], "unresolved"), ("after charge", ["reserve", "charge"], "confirmed")],
)
def test_a_kill_between_start_and_result_never_runs_the_action_again(
    agent_environment, reviewer, tmp_path, order, place, effects, state
):
    def agent(kill_at):
        return run_victim("approval", tmp_path, order, kill_at, environment=agent_environment)

    key = f"order-{order}"
    assert agent("nowhere") == [False, ["reserve"]]
    reviewer.decide("approve", key=key)
    assert agent(place) == [True, effects]
    assert agent("nowhere") == [False, effects]
    returned = reviewer.read(key)
    assert (returned["state"], returned["remediation"]["state"]) == ("open", "failed")
    assert [step["state"] for step in returned["transaction"]["steps"]] == ["confirmed", state, "prepared"]
