"""Runs the commands of docs/how-to/use-curl.md as its reader would."""

import json
import re
import shlex
import subprocess

import pytest

from tests.support.callback_listener import with_json
from tests.support.installation import ROOT, wait_until

PAGE = (ROOT / "docs" / "how-to" / "use-curl.md").read_text()


def blocks(language):
    return re.findall(f"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.full
def test_both_protocols_close_verified(installation, listener):
    add_agent, add_reviewer, hand_over, look, decide, poll, start, report, add_pushed, report_later = blocks(
        "sh"
    )
    message, answer = map(json.loads, blocks("json"))
    variables = {"URL": installation.url, "CALLBACK_URL": listener.open(202, with_json(answer)).url}
    program = f'shopt -s expand_aliases\nalias loose-ends="{shlex.join(map(str, installation.executable))}"\n'

    def run(block):
        environment = installation.environment | variables | {"no_proxy": "*"}
        done = subprocess.run(
            ["bash", "-ec", program + block], env=environment, stdout=subprocess.PIPE, check=True
        )
        return json.loads(done.stdout)

    def hand_over_and_decide(order):
        escalation = run(hand_over.replace("order-1042", order))
        assert (escalation["verdict"]["retry"], escalation["warnings"]) == ("check_first", [])
        variables["ESCALATION"] = escalation["id"]
        run(look)
        assert run(decide)["state"] == "pending"

    variables |= {"TOKEN": run(add_agent)["token"], "REVIEWER_TOKEN": run(add_reviewer)["token"]}
    hand_over_and_decide("order-1042")
    variables["REMEDIATION"] = run(poll)["items"][0]["id"]
    assert run(start)["run"] == message["data"]["run"]
    assert run(start)["code"] == "already_started"
    assert run(report)["outcome"] == "verified"

    variables["TOKEN"] = run(add_pushed)["token"]
    hand_over_and_decide("order-1042")
    [call] = wait_until(lambda: listener.calls, "the instruction")
    varying = {name: call.json["data"][name] for name in ("id", "escalation_id", "act_before")}
    assert call.json == message | {"timestamp": call.json["timestamp"], "data": message["data"] | varying}
    variables["REMEDIATION"] = varying["id"]
    assert run(report_later)["outcome"] == "verified"

    hand_over_and_decide("order-1043")
    read = 'curl -sS "$URL/api/v1/escalations/$ESCALATION" -H "Authorization: Bearer $TOKEN"'
    assert wait_until(lambda: run(read)["outcome"], "the result in the answer") == "verified"
