"""Times, amounts, status codes and query parameters."""

from decimal import Decimal
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.world import ago, attempt, check, handoff, step
from transactions.money import format_money


def first_attempt(escalation):
    return escalation["transaction"]["steps"][0]["attempts"][0]


def test_every_spelling_of_one_moment_is_the_same_handoff(world):
    def body(at):
        return handoff(step("charge", attempt(at=at)), key="k")

    assert first_attempt(world.agent.hand_over(body("2026-03-02T09:14:33Z")))["at"] == "2026-03-02T09:14:33Z"
    for at in (
        *("2026-03-02T10:14:33+01:00", "2026-03-02T03:44:33-0530", "2026-03-02 09:14:33+00"),
        *("2026-03-02t09:14:33.000000000z", "20260302T091433Z", " 2026-03-02T09:14:33,0Z "),
        *("2026-03-02T10:14:33+01:00[Europe/Paris]", "2026-03-02 09:14:33 UTC", "2026-03-02 10:14:33 +0100"),
        *(1772442873, 1772442873.0, "1772442873"),
    ):
        world.agent.hand_over(body(at), status=200)


@pytest.mark.parametrize(
    ("at", "words"),
    [
        ("2026-03-02T09:14:33", "no offset"),
        ("2026-03-02", "no offset"),
        ("2026-03-02T12:05:01Z", "5 minutes ahead"),
        (1772442873000, "milliseconds"),
        ("0001-01-01T00:00:00+14:00", "before 1970"),
        ("02/03/2026 09:14", "ISO 8601"),
        (True, "ISO 8601"),
        ("NaN", "ISO 8601"),
    ],
)
def test_a_time_that_is_unclear_or_ahead_is_refused_with_the_cause(world, at, words):
    escalation = world.agent.hand_over(handoff())
    for refusal, path in [
        (
            world.agent.hand_over(handoff(step("a", attempt(at=at))), 422),
            "transaction.steps[0].attempts[0].at",
        ),
        (
            world.agent.add_evidence(escalation, step("a", check("absent", at=at)), status=422),
            "steps[0].checks[0].at",
        ),
        (
            world.agent.add_evidence(escalation, expectations=[{"id": 1, "observed_at": at}], status=422),
            "expectations[0].observed_at",
        ),
    ]:
        [error] = refusal["errors"]
        assert (error["path"], words in error["detail"]) == (path, True), error


def test_a_time_a_little_ahead_is_accepted_with_a_warning(world):
    [warning] = world.agent.hand_over(handoff(step("charge", attempt(at=ago(-300)))))["warnings"]
    assert "300 seconds ahead" in warning


@pytest.mark.parametrize("never", ["9999-12-31T23:59:59-12:00", 253402300799])
def test_the_end_of_time_is_accepted_for_never(world, never):
    charge = step("charge", attempt(), idempotency={"key": "k", "expires_at": never})
    transaction = {"due_at": never, "authority": {"expires_at": never}}
    escalation = world.agent.hand_over(handoff(charge, transaction=transaction))
    world.manager.do(escalation, "renew", expires_at=never, reason="For good")
    assert (
        world.agent.start(world.reviewer.decide(escalation, "retry"))["act_before"] == "2026-03-02T12:15:00Z"
    )


def test_a_renewal_needs_an_offset(world):
    escalation = world.agent.hand_over(handoff())
    refusal = world.manager.do(escalation, "renew", 422, expires_at="2027-01-01T00:00", reason="More time")
    assert "no offset" in refusal["detail"]


def with_amount(value):
    return (
        f'{{"key": "k", "title": "t", "transaction": {{"amount": {{"value": {value}, "currency": "eur"}}}}}}'
    )


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ("1240.10", "1240.10"),
        ('" 1240.10 "', "1240.10"),
        ('"1,240.10"', "1240.10"),
        ('"1.240,10"', "1240.10"),
        ('"1\\u202f240,10"', "1240.10"),
        ("9007199254740993.01", "9007199254740993.01"),
        (
            "123456789012345678901234567890.123456789012345678",
            "123456789012345678901234567890.123456789012345678",
        ),
        ("1.2e3", "1200"),
        ("1e-7", "0.0000001"),
        ("-5", "-5"),
    ],
)
def test_amounts_are_exact(world, written, stored):
    escalation = world.agent.hand_over(with_amount(written))
    assert world.viewer.read(escalation)["transaction"]["amount"] == {"value": stored, "currency": "EUR"}
    world.agent.hand_over(with_amount(f'"{stored}"'), status=200)
    changes = f'{{"second_approval": {{"from_amount": {{"eur": {written.lstrip("-")}}}}}}}'
    queue = world.manager.call("PATCH", "/queues/payments", changes)
    assert queue["second_approval"]["from_amount"] == {"EUR": stored.lstrip("-")}


def test_an_amount_that_is_unclear_is_refused(world):
    for written in ('"1,240"', '"EUR 5"', "NaN", "Infinity", "1e5000", "1e40", "true", '""', "[5]"):
        refusal = world.agent.hand_over(with_amount(written), status=422)
        assert refusal["errors"][0]["path"] == "transaction.amount.value"


@pytest.mark.parametrize(
    ("value", "currency", "shown"),
    [
        ("1240", "EUR", "EUR 1,240.00"),
        ("1240.00", "JPY", "JPY 1,240"),
        ("1240.5", "JPY", "JPY 1,240.5"),
        ("1.5", "KWD", "KWD 1.500"),
        ("0.005", "USD", "USD 0.005"),
        ("-1234567.100", "USD", "USD -1,234,567.10"),
        ("0.00000010", "BTC", "BTC 0.00000010"),
        ("1E+3", "EUR", "EUR 1,000.00"),
    ],
)
def test_money_has_its_currencys_decimals(value, currency, shown):
    assert format_money(Decimal(value), currency) == shown


@given(st.integers(-(10**79), 10**79), st.integers(0, 40), st.sampled_from(["EUR", "JPY", "KWD", "USDC"]))
def test_money_is_never_rounded(digits, places, currency):
    value = Decimal(f"{digits}e-{places}")
    assert Decimal(format_money(value, currency).removeprefix(currency).replace(",", "")) == value


@pytest.mark.parametrize(
    ("given", "status_code", "error"),
    [
        (504, 504, "No answer"),
        ("504", 504, "No answer"),
        (504.0, 504, "No answer"),
        ("", None, "No answer"),
        ("DEADLINE_EXCEEDED", None, "Status DEADLINE_EXCEEDED. No answer"),
        (float("nan"), None, "Status NaN. No answer"),
        (3221225477, None, "Status 3221225477. No answer"),
    ],
)
def test_a_status_that_is_no_code_is_kept_as_text(world, given, status_code, error):
    tried = attempt(status_code=given, error="No answer")
    stored = first_attempt(world.agent.hand_over(handoff(step("charge", tried))))
    assert (stored["status_code"], stored["error"]) == (status_code, error)


def test_an_empty_string_for_an_optional_field_is_the_same_as_leaving_it_out(world):
    world.agent.hand_over(handoff(step("charge"), key="k"))
    charge = step("charge", settle_seconds="", irreversible="", idempotency={"expires_at": ""})
    world.agent.hand_over(handoff(charge, key="k", severity="", transaction={"due_at": ""}), status=200)
    observed = {"id": "note", "expected": "", "observed": ""}
    escalation = world.agent.hand_over(handoff(transaction={"expectations": [observed]}))
    assert escalation["transaction"]["expectations"][0]["met"]


@pytest.mark.parametrize(
    ("changes", "path"),
    [
        ({"absent_lasts_seconds": True}, "absent_lasts_seconds"),
        ({"start_within_seconds": 0}, "start_within_seconds"),
        ({"owner": "nobody@example.com"}, "owner"),
        ({"owner": "a\x00\ud83d@example.com"}, "owner"),
        ({"second_approval": {"kinds": ["explode"]}}, "second_approval.kinds[0]"),
        ({"second_approval": {"from_amount": {"EUR": -1}}}, "second_approval.from_amount.EUR"),
        ({"second_approval": {"from_amount": {"€": 1}}}, "second_approval.from_amount.€"),
        ({"second_approval": {"from_amount": {"EUR": 1, "eur": 9}}}, "second_approval.from_amount.eur"),
    ],
)
def test_a_bad_setting_is_named_and_changes_nothing(world, changes, path):
    before = world.manager.get("/queues/payments")
    refusal = world.manager.call("PATCH", "/queues/payments", {"start_within_seconds": 5} | changes, 422)
    assert [error["path"] for error in refusal["errors"]] == [path]
    assert world.manager.get("/queues/payments") == before


def keys(caller, query):
    return [item["key"] for item in caller.get(f"/escalations?{query}")["items"]]


def test_search_finds_words_as_people_type_them(world):
    world.agent.hand_over(handoff(key="other"))
    charge = step("charge", attempt(error="Read\x00Timeout \ud83d"))
    references = {"order": "order-1042", "charge": 9007199254740993}
    title = "Caf\u00e9 Straße भुगतान"
    world.agent.hand_over(handoff(charge, key="k", title=title, transaction={"references": references}))
    for q in (
        *("1042", " ORDER-1042 ", "#1042", "9007199254740993", "Cafe\u0301", "STRASSE", "भुगतान"),
        *("\uff11\uff10\uff14\uff12", "Read\x00Timeout", "timeout read"),
    ):
        assert keys(world.viewer, f"q={quote(q)}") == ["k"], q
    for q in ("9007199254740992", "%25", "%00", "%ED%A0%BD", "%FF", "'%3B--", "x" * 50_000):
        assert keys(world.viewer, f"q={q}") == [], q


def test_the_title_is_found_however_many_references_there_are(world):
    references = {f"line {number}": f"sku{number}" for number in range(3000)}
    world.agent.hand_over(handoff(key="k", title="Bulk refund", transaction={"references": references}))
    assert keys(world.viewer, "q=bulk+sku7") == ["k"]


def test_query_parameters_as_people_write_them(world):
    world.agent.do(world.agent.hand_over(handoff(key="closed")), "withdraw")
    escalation = world.agent.hand_over(handoff(key="open"))
    for query in ("queue=&state=&q=&cursor=&limit=", "state=OPEN,+Closed,", "state=open&state=closed", "x=1"):
        assert keys(world.viewer, query) == ["open", "closed"], query
    assert keys(world.viewer, "queue=+Payments&state=Open") == ["open"]
    assert keys(world.viewer, "queue=%00") == []
    for name, value in [
        ("state", "%00"),
        ("cursor", "%00"),
        ("cursor", "7"),
        ("limit", "0"),
        ("limit", "%FF"),
    ]:
        assert world.viewer.get(f"/escalations?{name}={value}", 422)["errors"][0]["path"] == name
    events = f"/escalations/{escalation['id']}/events"
    assert len(world.viewer.get(f"{events}?cursor={10**30}")["items"]) == 1
    world.viewer.get(f"{events}?cursor=%00", 422)
    for path in ("/escalations/%00", "/escalations/7", "/remediations/%FF", "/queues/%00", "/nothing"):
        assert world.manager.get(path, 404)["code"] == "not_found"


def test_opening_an_actions_link_changes_nothing(world):
    escalation = world.agent.hand_over(handoff())
    remediation = world.reviewer.decide(escalation, "verify")
    before = world.viewer.events(escalation)
    actions = ["claim", "release", "withdraw", "close", "remediations", "renew"]
    paths = [f"/escalations/{escalation['id']}/{action}" for action in actions]
    paths += [f"/remediations/{remediation['id']}/{action}" for action in ("approve", "cancel", "start")]
    for path in paths:
        for caller in (world.manager, world.agent):
            assert caller.get(path, 405)["code"] == "method_not_allowed"
    assert world.viewer.events(escalation) == before


def test_an_approval_never_lands_on_another_action_than_the_one_shown(world):
    def asking(amount):
        refund = {"id": "call_1", "input": {"amount": amount}}
        return handoff(reason="approval_required", paused_actions=[refund], transaction={"id": "ticket"})

    shown = world.agent.hand_over(body := asking(5))
    world.agent.hand_over(body | {"paused_actions": asking(5000)["paused_actions"]}, status=409)
    stale = world.reviewer.decide(shown, "approve", 409, revision=shown["revision"])
    assert stale["code"] == "stale_revision"
    assert world.reviewer.decide(world.agent.hand_over(asking(5000)), "approve", 409)["code"] == "unsafe"
