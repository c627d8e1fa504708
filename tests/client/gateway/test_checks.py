"""What a check makes of its tool's answer, and what an answer shows about a write."""

import json

import pytest

from loose_ends_client import Call
from loose_ends_client.guard.checking import run_check
from loose_ends_client.runtimes.mcp_gateway.checks import check_from
from loose_ends_client.runtimes.mcp_gateway.messages import error, text_result
from loose_ends_client.runtimes.mcp_gateway.outcomes import failure_in
from loose_ends_client.runtimes.mcp_gateway.policy import CheckPolicy

OURS = {"id": "re_1", "order": "1042", "cents": 4000}
LIST = {"records": "data", "match": {"order": "{input.order}"}, "expect": {"cents": "{input.cents}"}}
TEXT = {"present": ["order {input.order}:"], "absent": ["not found"]}
GET = {"absent": ["not found"]}


def data(value):
    return text_result(json.dumps(value))


@pytest.mark.parametrize(
    ("settings", "answer", "result"),
    [
        (LIST, data({"data": [OURS, OURS | {"id": "re_2", "order": "7"}]}), "present"),
        (LIST, {"result": {"content": [], "structuredContent": {"data": [OURS]}}}, "present"),
        (LIST, data({"data": [OURS | {"cents": 9}]}), "differs"),
        (LIST, data({"data": [OURS, OURS | {"id": "re_2"}]}), "differs"),
        (LIST, data({"data": []}), "absent"),
        (LIST, data({"data": [OURS | {"order": "7"}]}), "absent"),
        (LIST, data({"data": [], "has_more": True}), "inconclusive"),
        (LIST, data({"data": [], "error": "Rate limited"}), "inconclusive"),
        (LIST, data({"data": [OURS | {"order": "#1042"}]}), "inconclusive"),
        (LIST, data({"data": [{"id": "re_1", "order_id": "1042"}]}), "inconclusive"),
        (LIST, data({"refunds": []}), "inconclusive"),
        (LIST, text_result("Nothing"), "inconclusive"),
        (LIST, text_result("Not found", is_error=True), "inconclusive"),
        (GET, data(OURS), "present"),
        (GET, data(OURS | {"note": "Parcel not found"}), "present"),
        (GET, data({"refunds": [OURS | {"note": "Parcel not found"}]}), "inconclusive"),
        (GET, data({"error": "Not found"}), "absent"),
        (GET, data({"refunds": []}), "inconclusive"),
        (GET, text_result("Refund not found", is_error=True), "absent"),
        (GET, text_result("MCP error -32602: Tool find not found", is_error=True), "inconclusive"),
        (GET, error(-32601, "Method not found"), "inconclusive"),
        (TEXT, text_result("Order 1042: refunded"), "present"),
        (TEXT, text_result("Not found"), "absent"),
        (TEXT, text_result("Please sign in"), "inconclusive"),
        ({"match": {"order": "{input.missing}"}}, data([]), "inconclusive"),
    ],
)
def test_a_check_finds_nothing_only_where_that_is_clear(settings, answer, result):
    policy = CheckPolicy(tool="find", arguments={"order": "{input.order}"}, **settings)
    call = Call("id", "refund", {"order": "1042", "cents": 4000}, "key", 60, None, None, {})
    assert run_check(check_from(policy, lambda *_: answer, lambda _: None), call).result == result


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        (error(-32602, "Unknown tool: x"), "rejected"),
        (
            text_result("MCP error -32602: Input validation error: Invalid arguments", is_error=True),
            "rejected",
        ),
        (text_result("MCP error -32602: Output validation error: no content", is_error=True), "error"),
        (error(-32602, "Invalid tools/call result: content is missing"), "error"),
        (error(-32603, "Internal error"), "error"),
        (text_result("The bank says: Input validation error", is_error=True), "error"),
    ],
)
def test_only_an_error_from_before_the_tool_ran_is_a_refusal(answer, outcome):
    assert failure_in(answer, ()).outcome == outcome
