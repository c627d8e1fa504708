"""What can be said of the example workflow without n8n."""

import json
import re

import pytest
from django.urls import resolve

from tests.n8n.running import WORKFLOW

TEXT = WORKFLOW.read_text()
NODES = {node["name"]: node for node in json.loads(TEXT)["nodes"]}
EDGES = {
    (source, output, target["node"])
    for source, outputs in json.loads(TEXT)["connections"].items()
    for output, targets in enumerate(outputs["main"])
    for target in targets
}
API = "http://127.0.0.1:8000"


def test_it_has_no_code_and_names_only_its_own_nodes():
    kinds = {node["type"].removeprefix("n8n-nodes-base.") for node in NODES.values()}
    assert kinds == {"webhook", "httpRequest", "switch"}
    named = {*re.findall(r"\$\('([^']+)'\)", TEXT), *(name for a, _, b in EDGES for name in (a, b))}
    assert named == set(NODES)


def test_the_charge_runs_once_and_only_on_a_new_permit():
    assert {edge for edge in EDGES if edge[2] == "Charge"} == {("What next?", 1, "Charge")}
    [permitted] = NODES["What next?"]["parameters"]["rules"]["values"][1]["conditions"]["conditions"]
    assert permitted["leftValue"] == "={{ $json.statusCode === 201 }}"
    assert not NODES["Charge"].get("retryOnFail")


def test_a_decision_is_finished_after_its_steps_have_run():
    assert json.loads(TEXT)["settings"]["executionOrder"] == "v1"
    assert NODES["Load the order"]["position"][1] < NODES["Finish the decision"]["position"][1]


@pytest.mark.parametrize("name", [name for name, node in NODES.items() if API in json.dumps(node)])
def test_it_calls_routes_that_exist_with_the_agents_token(name):
    url = NODES[name]["parameters"]["url"].removeprefix("=").removeprefix(API)
    found = resolve(re.sub("{{.*?}}", "019caddf-1a38-7c41-9d02-5be1f6a0c377", url))
    assert found.func.__module__.startswith("ninja"), "Only the catch-all for unknown addresses answers."
    assert list(NODES[name]["credentials"]) == ["httpBearerAuth"]


def test_a_refusal_is_read_as_json():
    """Left to guess, n8n takes application/problem+json for text."""
    options = NODES["Ask for a permit"]["parameters"]["options"]
    assert options["response"]["response"]["responseFormat"] == "json"
