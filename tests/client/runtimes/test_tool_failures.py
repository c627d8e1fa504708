"""A tool's failures are read as the guard reads a step's, before the runtime turns them into text."""

import httpx
import pytest
import urllib3
from mcp.types import CallToolResult, TextContent

from loose_ends_client import NotSent, Rejected
from tests.client.runtimes.desks import RUNTIMES, ledger
from tests.support.installation import wait_until


@pytest.fixture(params=RUNTIMES)
def desk(request, desk_for):
    desk = desk_for(request.param)
    desk.found = lambda call: [{"id": f"ch_{index}"} for index, _ in enumerate(ledger())]
    desk.runs.guard(desk.example.charge, check=lambda call: desk.found(call))
    return desk


def finish(desk, prompt):
    """What the model was told, by a run that needed nobody."""
    if desk.name == "temporal":
        desk.start_worker()
        desk.wait(desk.example.start(desk.id, prompt))
        wait_until(lambda: desk.fake.handoffs or desk.wait(desk.workflow.describe()).close_time)
        assert desk.fake.handoffs == []
        return desk.told()
    run = desk.example.start(desk.id, prompt)
    assert (run.status, desk.fake.handoffs) == ("finished", [])
    return run.output


def test_a_refusal_that_wrote_goes_to_a_person(desk):
    desk.fail_once("charge", Rejected("Bad coupon"), applied=True)
    assert "left a record" in desk.start("charge 7 500")["title"]
    assert ledger() == ["charge 7 500"]


def test_a_failed_connection_after_the_write_is_not_retried(desk):
    desk.fail_once("charge", NotSent("The second request could not connect"), applied=True)
    desk.start("charge 7 500")
    assert ledger() == ["charge 7 500"]


@pytest.mark.parametrize("declined", [httpx.Response(402), urllib3.HTTPResponse(b"{}", status=402)])
def test_a_returned_decline_is_no_success_and_needs_nobody(desk, declined):
    desk.change("charge", lambda order, cents: declined)
    assert "ended with HTTP 402" in finish(desk, "charge 7 500")


def test_an_mcp_error_may_have_written(desk):
    error = CallToolResult(content=[TextContent(type="text", text="Upstream failed")], is_error=True)
    desk.change("charge", lambda order, cents: desk.shop._record("charge") or error)
    desk.found = lambda call: "inconclusive"
    handoff = desk.start("charge 7 500")
    assert (handoff["reason"], ledger()) == ("unknown_outcome", ["charge"])


def test_a_retry_looks_before_it_repeats(desk):
    desk.fail_once("charge", TimeoutError(), applied=True)
    found, desk.found = desk.found, lambda call: "inconclusive"
    handoff = desk.start("charge 7 500")
    desk.fake.advance(130)
    desk.fake.check(handoff["failed_step"], "absent")
    desk.found = found
    desk.decide("retry")
    assert ledger() == ["charge 7 500"]
