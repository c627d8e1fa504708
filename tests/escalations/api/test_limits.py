"""At each limit a request is served whole. Past it, the refusal names the limit."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from escalations.models import Escalation
from tests.escalations.api.bodies import posting
from tests.support.world import attempt, check, handoff, step


@pytest.fixture(params=["handoff", "evidence", "result"])
def send(world, request):
    """Posts steps and expectations through one of the routes that take them."""
    route = posting(request.param, world.agent, world.manager)

    def post(*steps, status=None, **more):
        evidence = {"steps": list(steps), "expectations": [], **more}
        body = handoff(transaction=evidence) if request.param == "handoff" else route.body | evidence
        return route.send(route.raw(body=body), status)

    return post


def records(count):
    return [attempt(id=n) if n % 2 else check("inconclusive", id=n) for n in range(count)]


def test_past_a_limit_the_refusal_names_it(send):
    long = "x" * 256
    for steps, more, limit in [
        ([step(n) for n in range(201)], {}, "200"),
        ([step("a", *records(5001))], {}, "5,000"),
        ([step("a", *records(2500)), step("b", *records(2501))], {}, "5,000"),
        ([{"id": n, "attempts": [{}] * 2000} for n in range(200)], {}, "5,000"),
        ([step(long)], {}, "255"),
        ([step("a", attempt(id=long))], {}, "255"),
        ([step("a", check("absent", id=long))], {}, "255"),
        ([step("a", attempt(idempotency_key=long))], {}, "255"),
        ([step("a", idempotency={"key": long})], {}, "255"),
        ([], {"expectations": [{"id": long}]}, "255"),
        ([], {"expectations": [{"id": n} for n in range(50_001)]}, "50,000"),
        ([step("a"), step("a")], {}, "twice"),
    ]:
        assert limit in send(*steps, status=422, **more)["detail"]


def test_a_handoffs_own_limits(world):
    for body, limit in [
        (handoff(callback_url="https://agent.invalid/" + "x" * 8000), "8,000"),
        (handoff(key="x" * 256), "255"),
        (handoff(transaction={"id": 10**255}), "255"),
        (handoff(paused_actions=[{"id": n} for n in range(201)]), "200"),
        (handoff(*map(step, range(200)), paused_actions=[{"id": "one more"}]), "200"),
    ]:
        assert limit in world.agent.hand_over(body, status=422)["detail"]
    assert not Escalation.objects.exists()


def test_the_longest_ids_fit_in_the_widest_characters(world):
    long = "".join(chr(0x20000 + 157 * n) for n in range(255))
    charge = step(long, attempt(id=long), check("absent", id=long), idempotency={"key": long})
    body = handoff(charge, key=long, transaction={"id": long, "expectations": [{"id": long}]})
    assert world.viewer.read(world.agent.hand_over(body))["key"] == long


def test_200_steps_with_5000_records_are_stored_whole(world):
    escalation = world.agent.hand_over(handoff(*(step(n, *records(25)) for n in range(200))))
    steps = world.viewer.read(escalation)["transaction"]["steps"]
    assert (len(steps), sum(len(each["attempts"]) + len(each["checks"]) for each in steps)) == (200, 5000)
    assert "200" in world.agent.add_evidence(escalation, step("one more"), status=422)["detail"]


def test_a_large_input_is_not_repeated_for_each_attempt(world):
    charge = step("charge", *(attempt(id=n) for n in range(500)), input={"text": "words " * 175_000})
    escalation = world.agent.hand_over(handoff(charge))
    assert len(world.viewer.request("GET", f"/escalations/{escalation['id']}").content) < 1_300_000


def test_a_flood_of_mistakes_or_unknown_fields_gets_a_short_answer(world):
    flood = handoff(transaction={"expectations": [1] * 500_000}, remediations=[1] * 100_000)
    paths = [error["path"] for error in world.agent.hand_over(flood, status=422)["errors"]]
    assert paths == ["remediations[0]", "transaction.expectations[0]"]
    warnings = world.agent.hand_over(handoff(**{f"field {n}": n for n in range(30_000)}))["warnings"]
    assert len(warnings) == 20


def test_reading_takes_the_same_queries_however_many_expectations_there_are(world):
    def statements(count):
        expectations = [{"id": n, "expected": 1, "observed": 1} for n in range(count)]
        escalation = world.agent.hand_over(handoff(transaction={"expectations": expectations}))
        with CaptureQueriesContext(connection) as queries:
            assert len(world.viewer.read(escalation)["transaction"]["expectations"]) == count
        return len(queries)

    assert statements(2) == statements(500)


def test_large_escalations_make_shorter_pages(world):
    for _ in range(3):
        world.agent.hand_over(handoff(summary="words " * 300_000))
    first = world.viewer.get("/escalations")
    second = world.viewer.get(f"/escalations?cursor={first['next']}")
    assert (len(first["items"]), len(second["items"]), second["next"]) == (2, 1, None)


def test_one_token_over_the_rate_limit_waits_out_the_minute(world, settings):
    settings.RATE_LIMIT = 3
    for _ in range(3):
        world.agent.get("/remediations")
    world.wait(20)
    refused = world.agent.request("POST", "/escalations", handoff())
    assert (refused.status_code, refused["Retry-After"], refused.json()["code"]) == (
        429,
        "40",
        "rate_limited",
    )
    assert not Escalation.objects.exists()
    world.other_agent.hand_over(handoff())
    world.wait(40)
    world.agent.hand_over(handoff())
