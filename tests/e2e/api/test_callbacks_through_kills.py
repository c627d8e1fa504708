"""Callbacks from a real worker and scheduler, through kills."""

import threading

import pytest

from harness import loopback
from tests.e2e.api.callers import add_agent, add_manager
from tests.support.callback_listener import Listener, with_json
from tests.support.installation import Installation, wait_until
from tests.support.world import attempt, check, handoff, step

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    environment = {"LOOSE_ENDS_CALLBACK_ALLOW": "127.0.0.1", "LOOSE_ENDS_RESULT_TIMEOUT": "3"}
    folder = tmp_path_factory.mktemp("own")
    with Installation(folder, environment=environment).start() as running:
        yield running


@pytest.fixture(scope="module")
def manager(site):
    return add_manager(site)


def ask_retry(agent, manager):
    escalation = agent.hand_over(handoff(step("charge", attempt(), check("absent"))))
    return escalation, manager.decide(escalation, "retry")


def state_of(remediation, agent):
    return agent.get(f"/remediations/{remediation['id']}")["state"]


def test_the_first_administrator_signs_in_with_the_printed_details(site):
    lines = (line.strip().partition(":") for line in site.output.splitlines())
    printed = {name: value.strip() for name, _, value in lines}
    with loopback.session() as session:
        url = f"{site.url}/accounts/login/"
        token = session.get(url).cookies["csrftoken"]
        form = {"login": printed["Email"], "password": printed["Password"], "csrfmiddlewaretoken": token}
        assert session.post(url, form, allow_redirects=False).headers["Location"] == "/"


def test_a_failed_callback_is_tried_again(site, manager, listener):
    agent = add_agent(site, "--callback-url", listener.open(503).url)
    escalation, remediation = ask_retry(agent, manager)
    wait_until(lambda: agent.events(escalation)[-1]["kind"] == "callback_delivered", "the second try")
    first, second = listener.calls
    assert first.headers["webhook-id"] == second.headers["webhook-id"]
    assert second.verify(agent.printed["signing_secret"])["data"]["id"] == remediation["id"]


def test_a_push_agent_with_no_client_is_resolved_and_a_silent_one_is_never_asked_again(
    site, manager, listener
):
    def charge(call):
        [run] = call.verify(agent.printed["signing_secret"])["data"]["run"]
        return with_json({"outcome": "succeeded", "steps": [step(run["step"], attempt("succeeded", 0))]})

    agent = add_agent(site, "--push", "--callback-url", listener.open(charge, None).url)
    escalation, _ = ask_retry(agent, manager)
    assert wait_until(lambda: agent.read(escalation)["outcome"], "the closing") == "reported"

    escalation, remediation = ask_retry(agent, manager)
    wait_until(lambda: state_of(remediation, agent) == "unknown", "the result to time out")
    assert agent.read(escalation)["verdict"]["retry"] == "check_first"
    assert manager.decide(escalation, "retry", status=409)["code"] == "unsafe"
    assert len(listener.calls) == 2


def test_after_a_kill_a_callback_still_arrives_and_a_pushed_instruction_is_not_repeated(
    site, manager, listener
):
    killed = threading.Event()
    with Listener() as holding:
        holding.open(lambda call: killed.wait(60) and None)
        pushed = add_agent(site, "--push", "--callback-url", holding.url)
        called = add_agent(site, "--callback-url", listener.url)
        _, in_the_air = ask_retry(pushed, manager)
        wait_until(lambda: holding.calls, "the instruction to leave")
        _, decided = ask_retry(called, manager)
        site.kill()
        killed.set()
        listener.open()
        printed = len(site.output)
        site.start()

        [call] = wait_until(lambda: listener.calls, "the callback")
        assert call.verify(called.printed["signing_secret"])["data"]["id"] == decided["id"]
        assert called.start(decided)["run"][0]["step"] == "charge"
        wait_until(lambda: state_of(in_the_air, pushed) == "unknown", "the result to time out")
        assert len(holding.calls) == 1
    assert "Traceback" not in site.output[printed:]
