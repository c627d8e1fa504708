"""Stdio and HTTP on either side of the gateway, in both revisions."""

import asyncio
import json
import socket
import subprocess
from contextlib import ExitStack

import anyio
import pytest
from mcp import Client, MCPError
from mcp_types import JSONRPCRequest

from harness.installation import inherited_environment
from harness.loopback import free_port, send, serving
from loose_ends_client.runtimes.mcp_gateway.listening_http import serve_http
from loose_ends_client.runtimes.mcp_gateway.servers import Address
from tests.client.gateway.desk import REFUND, REVISIONS, Desk, give_address, text
from tests.client.gateway.programs import GATEWAY, listening, shop_command
from tests.client.gateway.shop import Shop
from tests.support.installation import PATIENCE, wait_until

pytestmark = pytest.mark.full

TOO_MUCH = "x" * (17 * 1024 * 1024)
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
ACCEPT = {"Accept": "application/json, text/event-stream"}


def request(id, method, params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


@pytest.fixture(scope="module")
def http_shop(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("shop"))
    with listening(lambda port: shop_command(shop, port), shop.folder, {}) as process:
        shop.process = process
        yield shop


@pytest.fixture
def listen(open_desk):
    """Serve a desk's gateway over HTTP too, and return its address."""
    with ExitStack() as stack:

        def start(desk):
            listener, stop = stack.enter_context(socket.create_server(("127.0.0.1", 0))), asyncio.Event()
            serving = desk.portal.start_task_soon(serve_http, desk.gateway, listener, stop)
            stack.callback(serving.result, PATIENCE)
            stack.callback(desk.portal.call, stop.set)
            return f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"

        yield start


@pytest.mark.parametrize("revision", REVISIONS)
@pytest.mark.parametrize("behind", ["streams", "http"])
def test_everything_but_guarded_calls_passes_through(
    open_desk, listen, shop, http_shop, fake, revision, behind
):
    desk = open_desk(server=Address(http_shop.process.url) if behind == "http" else None)
    url, seen, ledger = listen(desk), [], (http_shop if behind == "http" else shop)

    async def note(progress, total, message):
        seen.append(progress)

    async def use(url):
        async with Client(url, mode=REVISIONS[revision], elicitation_callback=give_address) as client:
            answers = [
                await client.list_resources(),
                await client.read_resource("shop://terms"),
                await client.get_prompt("apology", {"name": "Ann"}),
                await client.call_tool("look", {"text": "é", "times": 2}, progress_callback=note),
            ]
            shipped = [await client.call_tool("ship", {"order": f"{url} {revision}"}) for _ in range(2)]
            return client.protocol_version, answers, (await client.list_tools()).tools, shipped

    before = len(ledger.ledger)
    version, answers, tools, (shipped, repeat) = anyio.run(use, url)
    assert "Shipped" in text(shipped) and "not run again" in text(repeat)
    assert (len(ledger.ledger) - before, fake.handoffs, seen) == (1, [], [1])
    assert tools.pop().name == desk.gateway.status_tool
    assert (version, answers, tools) == anyio.run(use, http_shop.process.url)[:3]


def test_a_change_to_the_list_of_tools_reaches_a_stateless_client(open_desk, listen):
    async def use(url):
        async with Client(url) as client, client.listen(tools_list_changed=True) as changes:
            await client.call_tool("add_a_tool")
            with anyio.fail_after(PATIENCE):
                await anext(changes)
            return text(await client.call_tool("novelty"))

    assert anyio.run(use, listen(open_desk())) == "New"


@pytest.mark.parametrize("revision", REVISIONS)
def test_a_client_that_hangs_up_gets_its_answer_when_it_returns(open_desk, listen, shop, fake, revision):
    desk = open_desk()
    url = listen(desk)

    async def call(*, hangs_up):
        async with Client(url, mode=REVISIONS[revision]) as client, anyio.create_task_group() as group:
            if not hangs_up:
                return await client.call_tool("refund", REFUND)
            group.start_soon(client.call_tool, "refund", REFUND)
            await anyio.to_thread.run_sync(wait_until, lambda: shop.waiting)
            group.cancel_scope.cancel()
        return None

    shop.fail("wait", "before")
    asyncio.run(call(hangs_up=True))
    wait_until(lambda: all(each.callers[0].has_left for each in desk.gateway._flights.values()))
    shop.go_on()
    desk.settle()
    fake.advance(500)
    assert "not run again" in text(asyncio.run(call(hangs_up=False)))
    assert len(shop.ledger) == 1


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Origin": "http://localhost:6274"}, 200),
        ({"Origin": "https://example.com"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "https://example.com", "MCP-Protocol-Version": "2026-07-28"}, 403),
        ({"Host": "example.com"}, 421),
    ],
)
def test_a_page_from_elsewhere_cannot_use_the_gateway(open_desk, listen, headers, status):
    answer = send("POST", listen(open_desk()), json=request(1, "initialize", HELLO), headers=ACCEPT | headers)
    assert answer.status_code == status


def test_a_body_past_the_limit_gets_a_clear_error(open_desk, listen):
    answer = send("POST", listen(open_desk()), json=request(1, "ping", {"more": TOO_MUCH}), headers=ACCEPT)
    assert answer.status_code == 413 and "limit of 16 MiB" in answer.json()["error"]["message"]


def test_over_stdio_a_line_past_the_limit_gets_a_clear_error_and_the_next_is_served(shop, tmp_path):
    mail = {"name": "send_mail", "arguments": {"to": TOO_MUCH}}
    lines = [
        request(1, "initialize", HELLO),
        {"jsonrpc": "2.0", "method": "notifications/initialized"},
        request("first", "tools/call", mail),
        {"method": "tools/call", "params": mail | {"id": 9}, "jsonrpc": "2.0", "id": 3},
        {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "refund", "arguments": REFUND}},
        request(4, "tools/call", {"name": "send_mail", "arguments": {"to": "ann"}}),
    ]
    # Nothing listens there: the gateway works while Loose Ends is down.
    environment = inherited_environment() | {
        "LOOSE_ENDS_URL": f"http://127.0.0.1:{free_port()}",
        "LOOSE_ENDS_TOKEN": "token",
        "LOOSE_ENDS_JOURNAL": str(tmp_path / "journal.db"),
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*GATEWAY, "--", *shop_command(shop)], env=environment, **pipes) as gateway:
        gateway.stdin.writelines(f"{json.dumps(line)}\n" for line in lines)
        gateway.stdin.flush()
        answers = {each["id"]: each for each in (json.loads(gateway.stdout.readline()) for _ in range(4))}
        gateway.terminate()
        assert gateway.wait(PATIENCE) == 0
    assert all("limit of 16 MiB" in answers[id]["error"]["message"] for id in ("first", 3))
    assert answers[4]["result"]["content"][0]["text"] == "Sent re_1"
    assert len(shop.ledger) == 1


class Stub:
    """A server over HTTP whose answers a test sets, for what the SDK's server will not do."""

    def __init__(self):
        self.calls, self.answers, self.sessions, self.arguments = [], {}, 0, []

    def __call__(self, http):
        message = json.loads(http.body or "{}")
        if "id" not in message:
            return 202 if message else 405, {}, b""
        method, params = message["method"], message.get("params", {})
        self.calls.append((method, http.headers))
        self.sessions += method == "initialize"
        self.arguments += [params.get("arguments")] * (method == "tools/call")
        pay, get = {"name": "pay", "inputSchema": {"type": "object"}}, {"name": "get"}
        usual = {
            "initialize": {**HELLO, "serverInfo": HELLO["clientInfo"], "capabilities": {"tools": {}}},
            "tools/list": {"tools": [pay]}
            if params.get("cursor")
            else {"tools": [pay | get], "nextCursor": "2"},
        }
        result = (
            self.answers[method].pop(0) if self.answers.get(method) else usual.get(method, {"content": []})
        )
        if isinstance(result, str):
            body = {"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32000, "message": result}}
            return 400, {"Content-Type": "application/json"}, json.dumps(body).encode()
        if not isinstance(result, dict):
            return result and (result, {}, b"")
        body = json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}).encode()
        return 200, {"Content-Type": "application/json", "Mcp-Session-Id": self.sessions}, body

    def count(self, method):
        return sum(each == method for each, _ in self.calls)


@pytest.fixture
def stubbed(client, fake, shop):
    with serving(stub := Stub()) as url:
        server = Address(url, {"Authorization": "Bearer key"})
        with Desk(client, shop, server=server, revision="handshake") as desk:
            yield stub, desk


def test_pages_pass_through_and_the_status_tool_is_on_the_last(stubbed):
    stub, desk = stubbed
    assert desk.tools() == ["get"]
    last = desk.portal.call(lambda: desk.client.list_tools(cursor="2"))
    assert [each.name for each in last.tools] == ["pay", desk.gateway.status_tool]
    assert {headers["Authorization"] for _, headers in stub.calls} == {"Bearer key"}


@pytest.mark.parametrize(
    ("answer", "says", "cases"),
    [
        (None, "may have happened", 1),
        (504, "may have happened", 1),
        (401, "HTTP 401", 0),
        (429, "HTTP 429", 0),
    ],
)
def test_an_http_failure_is_in_doubt_unless_the_request_was_turned_away(stubbed, fake, answer, says, cases):
    stub, desk = stubbed
    stub.answers["tools/call"] = [answer]
    assert says in text(desk.call("pay"))
    desk.call("pay")
    assert (len(fake.handoffs), stub.count("tools/call")) == (cases, 2 - cases)


def test_an_error_about_some_other_session_is_not_sent_again(stubbed):
    stub, desk = stubbed
    stub.answers["tools/call"] = ["The checkout session has expired"]
    with pytest.raises(MCPError, match="checkout session"):
        desk.call("pay")
    assert stub.count("tools/call") == 1


@pytest.mark.parametrize("answer", [404, "Bad Request: No valid session ID provided"])
def test_a_session_that_the_server_has_forgotten_is_opened_again(stubbed, fake, answer):
    stub, desk = stubbed
    stub.answers["tools/call"] = [answer]
    assert not desk.call("pay").is_error
    assert [headers["Mcp-Session-Id"] for method, headers in stub.calls if method == "tools/call"] == [
        "1",
        "2",
    ]
    assert fake.handoffs == []


@pytest.mark.parametrize(("ending", "cases"), [("completed", 0), ("failed", 1), ("lost", 1)])
def test_a_tasks_handle_is_no_success(stubbed, fake, ending, cases):
    stub, desk = stubbed
    task = {"taskId": "t1", "status": "working", "pollInterval": 1}
    stub.answers["tools/call"] = [{"task": task}]
    stub.answers["tasks/get"] = [task, 401 if ending == "lost" else task | {"status": ending}]
    stub.answers["tasks/result"] = [{"content": [{"type": "text", "text": "Paid"}]}]
    [relay], answers = desk.gateway._relays, []

    async def keep(message, related):
        answers.append(message)

    for _ in range(2):
        message = JSONRPCRequest(**request("ours", "tools/call", {"name": "pay", "task": {}}))
        desk.portal.call(relay.receive, message, keep)
        desk.settle()
    assert answers[0].result == {"task": task}
    assert ("Paid" if ending == "completed" else "may have happened") in answers[1].error.message
    assert (len(fake.handoffs), stub.count("tools/call")) == (cases, 1)


def test_an_edited_fraction_reaches_the_server_as_a_number(client, shop, fake):
    with serving(stub := Stub()) as url:
        policy = '[tools.pay]\naccess = "approval"\neditable = "euros"'
        with Desk(client, shop, policy, "handshake", Address(url)) as desk:
            desk.call("pay", {"euros": 40.25, "rate": 0.1})
            fake.decide("approve", edits={"pay": {"euros": 31.5}})
    assert stub.arguments == [{"euros": 31.5, "rate": 0.1}]


def listing(**defaults):
    properties = {name: {"default": value} for name, value in defaults.items()}
    return {"tools": [{"name": "pay", "inputSchema": {"type": "object", "properties": properties}}]}


@pytest.mark.parametrize(
    ("asked", "later", "says"),
    [
        ({}, listing(day="Tuesday"), "may have happened"),
        ({}, listing(day="Monday", urgent=False), "may have happened"),
        ({"day": "Monday"}, 503, "did not list its tools"),
    ],
)
def test_a_repeat_is_not_run_when_the_list_of_tools_changes_or_fails(stubbed, asked, later, says):
    stub, desk = stubbed
    stub.answers |= {"tools/list": [listing(day="Monday")], "tools/call": [504]}
    assert "may have happened" in text(desk.call("pay", asked))
    desk.restart()
    stub.answers["tools/list"] = [later]
    assert says in text(desk.call("pay", asked))
    assert stub.count("tools/call") == 1
