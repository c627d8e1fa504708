"""The examples, run as a user runs them: against the real server, and judged by their provider's ledger."""

import json
import os
import shutil

import pytest

from harness.processes import Process
from scripts.prepare_programs import find_node_20
from tests.support.installation import free_port
from tests.support.node import CLIENT_JS, node_command, run, run_node

pytestmark = pytest.mark.full

EXAMPLES = CLIENT_JS / "examples"


def ledger(folder):
    return (folder / "ledger.txt").read_text().splitlines()


def confirm_the_receipt(reviewer, key):
    reviewer.check("receipt", "present", key=key)
    reviewer.decide("confirm", key=key)
    assert reviewer.wait_for_result(key)["outcome"] == "reported"


def test_a_model_that_calls_its_tool_again_pays_once(environment, reviewer, tmp_path):
    def told(request):
        printed = run_node(EXAMPLES / "ai-sdk.ts", request, cwd=tmp_path, environment=environment)
        return [json.loads(line)["value"] for line in printed.splitlines()]

    assert [each["status"] for each in told("pay 1043 900")] == ["escalated", "escalated"]
    poll = [*node_command(), EXAMPLES / "poll.ts"]
    with Process(poll, tmp_path / "poll.log", environment=os.environ | environment, cwd=tmp_path).start():
        confirm_the_receipt(reviewer, "order-1043")
    assert [each["status"] for each in told("pay 1043 900")] == ["completed", "completed"]
    assert ["was begun with other arguments" in each for each in told("pay 1043 950")] == [True, True]
    assert ledger(tmp_path) == ["charged 1043 900", "sent the receipt for 1043"]


@pytest.fixture
def project(tmp_path):
    """Another project, which has installed the packed client and compiled the examples against its types."""
    run("npm", "pack", "--pack-destination", tmp_path)
    (tmp_path / "package.json").write_text('{"type": "module"}')
    run("npm", "install", "--offline", "--no-audit", *tmp_path.glob("*.tgz"), cwd=tmp_path)
    for name in ("payments", "checkout", "place-order", "callbacks"):
        shutil.copy(EXAMPLES / f"{name}.ts", tmp_path)
    options = {
        "strict": True,
        "skipDefaultLibCheck": True,
        "module": "nodenext",
        "lib": ["es2022"],
        "rewriteRelativeImportExtensions": True,
        "typeRoots": [str(CLIENT_JS / "node_modules/@types")],
        "types": ["node"],
    }
    (tmp_path / "tsconfig.json").write_text(json.dumps({"compilerOptions": options}))
    run(CLIENT_JS / "node_modules/.bin/tsc", cwd=tmp_path)
    return tmp_path


def test_the_packed_client_hands_over_and_is_called_back_on_node_20(installation, reviewer, project):
    node, port = find_node_20(), free_port()
    assert node, "Node 20 is missing. `make node20` installs it."
    callback_url = f"http://127.0.0.1:{port}/"
    agent = installation.add("agent", "packed", "--queue", "typescript", "--callback-url", callback_url)
    variables = {
        "LOOSE_ENDS_URL": installation.url,
        "LOOSE_ENDS_TOKEN": agent["token"],
        "LOOSE_ENDS_SIGNING_SECRET": agent["signing_secret"],
        "PORT": str(port),
    }

    def place_order():
        return run(node, "place-order.js", cwd=project, environment=variables).split()[0]

    assert place_order() == "escalated"
    log = project / "callbacks.log"
    with Process([node, "callbacks.js"], log, environment=variables, cwd=project) as receiver:
        receiver.start(until=lambda: "Listening" in receiver.output)
        confirm_the_receipt(reviewer, "order-1042")
    assert place_order() == "completed"
    assert ledger(project) == ["charged 1042 124000", "sent the receipt for 1042"]
