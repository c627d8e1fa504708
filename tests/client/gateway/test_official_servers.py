"""The official servers and conformance suite, alone and through the gateway."""

import json
import re
import subprocess
from contextlib import ExitStack

import anyio
import pytest
from mcp import Client, StdioServerParameters
from mcp_types import CreateMessageResult, ElicitResult, TextContent

from loose_ends_client.runtimes.mcp_gateway.servers import Command
from scripts.prepare_programs import MCP_PROGRAMS
from tests.client.gateway.desk import text
from tests.client.gateway.programs import GATEWAY, TypeScriptClient, gateway_at, listening, node, official
from tests.support.installation import PATIENCE, wait_until
from tests.support.sizes import size

pytestmark = pytest.mark.full


def passed_checks(url, folder):
    command = official("conformance", "server", "--url", url, "--output-dir", folder)
    subprocess.run(command, capture_output=True, timeout=3 * PATIENCE, check=False)
    return {
        (re.sub(r"-\d{4}-.*", "", path.parent.name), check["id"])
        for path in folder.glob("*/checks.json")
        for check in json.loads(path.read_text())
        if check["status"] == "SUCCESS"
    }


@pytest.mark.parametrize(
    ("name", "transport"),
    size(
        small=[("everything", "http")],
        full=[("everything", "http"), ("everything", "stdio"), ("filesystem", "stdio")],
    ),
)
def test_a_server_passes_through_the_gateway_what_it_passes_alone(
    tmp_path, agent_environment, name, transport
):
    command = official(f"server-{name}", tmp_path if name == "filesystem" else "stdio")

    def serve_alone(port):
        if name == "filesystem":
            return node(MCP_PROGRAMS / "bridge.js", port, *command)
        return node("--import", MCP_PROGRAMS / "loopback.js", command[1], "streamableHttp")

    with ExitStack() as stack:
        alone = stack.enter_context(listening(serve_alone, tmp_path, {}))
        behind = ["--url", alone.url] if transport == "http" else ["--", *command]
        gateway = stack.enter_context(
            listening(lambda port: gateway_at(port, *behind), tmp_path, agent_environment)
        )
        expected, passed = (
            passed_checks(alone.url, tmp_path / "a"),
            passed_checks(gateway.url, tmp_path / "b"),
        )
        print(f"{name}: {len(expected)} checks pass alone, and {len(passed)} through the gateway")
        assert len(expected) >= 5 and expected - passed == set()
        # A client that tries the stateless revision first must fall back to the handshake.
        call = ["list_allowed_directories", {}] if name == "filesystem" else ["echo", {"message": "Hello"}]
        client = TypeScriptClient(
            tmp_path / "client.log", {}, url=gateway.url, revision="either", calls=[call]
        )
        assert client.run()[0]["content"]
        assert "Traceback" not in gateway.output


def test_the_typescript_client_edits_a_file_once(tmp_path, agent_environment):
    (folder := tmp_path / "files").mkdir()
    (ledger := folder / "ledger.txt").write_text("end\n")
    edit = ["edit_file", {"path": str(ledger), "edits": [{"oldText": "end", "newText": "paid\nend"}]}]
    calls = [edit, edit, ["edit_file", {"path": str(ledger)}], ["read_text_file", {"path": str(ledger)}]]
    (policy := tmp_path / "tools.toml").write_text("repeat_seconds = 600")
    command = [*GATEWAY, "--policy", str(policy), "--", *official("server-filesystem", folder)]
    client = TypeScriptClient(tmp_path / "client.log", agent_environment, command=command, calls=calls)
    first, repeat, invalid, read = client.run()
    assert repeat["structuredContent"] == first["structuredContent"]
    assert "not run again" in repeat["content"][-1]["text"]
    assert "'edits' is a required property" in invalid["content"][0]["text"]
    assert read["structuredContent"] == {"content": "paid\nend\n"}


def test_a_persons_edit_is_carried_out_after_a_restart(tmp_path, agent_environment, reviewer, order):
    (draft := tmp_path / "draft.txt").write_text("Dear Ann")
    (policy := tmp_path / "tools.toml").write_text(
        f'name = "files-{order}"\n[tools.move_file]\naccess = "approval"\neditable = "destination"'
    )
    command = [*GATEWAY, "--policy", str(policy), "--", *official("server-filesystem", tmp_path)]
    gateway = StdioServerParameters(command=command[0], args=command[1:], env=agent_environment)
    move = {"source": str(draft), "destination": str(tmp_path / "sent.txt")}

    async def ask(until=lambda: True):
        async with Client(gateway) as client:
            await anyio.to_thread.run_sync(until)
            return await client.call_tool("move_file", move)

    url = anyio.run(ask).meta["loose-ends/call"]["escalation"]
    [key] = [each["key"] for each in reviewer.request("GET", "/escalations")["items"] if each["url"] == url]
    reviewer.decide("approve", key=key, edits={"move_file": {"destination": str(tmp_path / "kept.txt")}})
    assert draft.exists()
    result = anyio.run(ask, lambda: reviewer.wait_for_result(key))
    assert not result.is_error and "A reviewer changed" in text(result)
    assert [each.name for each in tmp_path.glob("*.txt")] == ["kept.txt"]
    assert reviewer.read(key)["state"] == "closed"


def test_the_everything_server_keeps_its_features(open_desk, fake, monkeypatch):
    async def sample(context, params):
        return CreateMessageResult(
            role="assistant", content=TextContent(type="text", text="Hello"), model="m"
        )

    async def decline(context, params):
        return ElicitResult(action="decline")

    async def note(progress, total, message):
        seen.append(progress)

    monkeypatch.setenv("LOOSE_ENDS_TOKEN", "secret")
    monkeypatch.setenv("SHOP_KEY", "wanted")
    server, seen = Command(official("server-everything")), []
    desk = open_desk(server=server, sampling_callback=sample, elicitation_callback=decline)
    assert desk.client.protocol_version == "2025-11-25"
    variables = json.loads(text(desk.call("get-env")))
    assert variables["SHOP_KEY"] == "wanted" and not any(name.startswith("LOOSE_ENDS") for name in variables)
    wait_until(lambda: "trigger-sampling-request" in desk.tools())
    assert "Hello" in text(desk.call("trigger-sampling-request", {"prompt": "Greet"}))
    assert "declined" in text(desk.call("trigger-elicitation-request"))
    desk.call("trigger-long-running-operation", {"duration": 0.1, "steps": 2}, progress_callback=note)
    assert wait_until(lambda: seen)[0] == 1
    assert fake.handoffs == []
