from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from client.tests.rules.building import NOON, assess, at, attempt, case, check, gained, key, plan, start, step
from loose_ends_client import rules

# Few, and spaced around the margins, so that ties and boundaries are common.
times = st.sampled_from([-4000, -725, -610, -600, -476, -475, -130, -125, -10, 0])
arrivals = st.sampled_from([4, 6, 9, 10])
keys = st.sampled_from(["k", "k", "k", None, "other"])
starts = st.none() | st.builds(start, times, st.sampled_from([-475, 0, 900]))
outcomes = st.sampled_from(rules.AttemptOutcome)
results = st.sampled_from(rules.CheckResult)
attempts = st.builds(attempt, outcomes, times, keys, start=starts, arrival=arrivals) | st.builds(
    gained, st.sampled_from(["unknown", "succeeded"]), times, key=keys, start=starts
)
checks = st.builds(
    check,
    results,
    times,
    st.sampled_from(rules.CheckMethod),
    lag_seconds=st.sampled_from([0, 300]),
    arrival=arrivals,
)
weak_checks = st.one_of(
    st.builds(check, results, times, st.just("self_report"), authoritative=st.booleans(), arrival=arrivals),
    st.builds(check, results, times, st.just("search"), arrival=arrivals),
    st.builds(check, results, times, authoritative=st.just(False), arrival=arrivals),
    st.builds(check, st.just("inconclusive"), times, arrival=arrivals),
)
steps = st.builds(
    lambda records, idempotency: step("charge", *records, idempotency=idempotency, compensation="Refund"),
    st.lists(attempts | checks, max_size=6),
    st.none() | st.builds(key, st.sampled_from([None, 180, 181, 1000, 86400]), st.booleans()),
)
authorities = st.sampled_from([None, None, 0, 500])


def standing(charge, **when):
    found = assess(charge, **when)["charge"]
    return found.state, found.verdict.retry, found.verdict.reason, found.verdict.until


def allowed(charge, **when):
    return {kind for kind in rules.Kind if plan(kind, case(charge), **when).allowed}


@given(steps, st.randoms())
def test_the_order_in_which_records_are_listed_changes_nothing(charge, dice):
    def shuffled(records):
        return tuple(dice.sample(records, len(records)))

    other = replace(charge, attempts=shuffled(charge.attempts), checks=shuffled(charge.checks))
    assert standing(other) == standing(charge)


@given(steps)
def test_repeating_the_evidence_changes_nothing(charge):
    assert standing(replace(charge, attempts=charge.attempts * 2, checks=charge.checks * 2)) == standing(
        charge
    )


@given(steps, weak_checks)
def test_a_weak_check_settles_nothing_and_at_most_raises_doubt(charge, weak):
    other = replace(charge, checks=(*charge.checks, weak))
    assert standing(other)[0] in (standing(charge)[0], "unresolved")
    if not weak.found_a_record:
        assert standing(other)[1:] == standing(charge)[1:]
        assert allowed(other) == allowed(charge)


@given(steps, st.sampled_from(rules.CheckMethod), st.sampled_from(["present", "differs", "undone"]))
def test_after_any_sighting_only_a_key_can_make_a_retry_safe(charge, method, result):
    seen = replace(charge, checks=(*charge.checks, check(result, 1, method, arrival=11)))
    assert standing(seen, now=1)[2] not in ("never_applied", "proven_absent")


@given(steps, times)
def test_no_check_of_the_agents_proves_a_success_absent(charge, when):
    checks = tuple(each for each in charge.checks if each.method != "manual")
    answered = replace(charge, attempts=(*charge.attempts, attempt("succeeded", when)), checks=checks)
    assert standing(answered)[0] != "absent"


@given(steps)
def test_a_withdrawal_leaves_any_step_in_doubt(charge):
    withdrawal = check("inconclusive", 0, "manual", arrival=11, withdraws=True)
    assert standing(replace(charge, checks=(*charge.checks, withdrawal)))[0] == "unresolved"


@given(steps, authorities, st.sampled_from([1, 125, 900, 3600, 10**6]))
def test_time_alone_changes_no_state_and_unlocks_nothing(charge, authority, later):
    assert standing(charge, now=later, authority=authority)[0] == standing(charge, authority=authority)[0]
    assert allowed(charge, now=later, authority=authority) <= allowed(charge, authority=authority)


@given(steps, authorities)
def test_a_safe_verdict_holds_until_the_time_it_gives(charge, authority):
    _, retry, reason, until = standing(charge, authority=authority)
    if until is None:
        assert retry != "safe" or reason == "never_applied"
    else:
        lapses = (until - NOON).total_seconds()
        assert (retry, until > at(0)) == ("safe", True)
        assert standing(charge, now=lapses - 0.001, authority=authority)[2] == reason
        assert standing(charge, now=lapses, authority=authority)[2] != reason


@given(steps, st.sampled_from(["timeout", "error", "unknown", "succeeded"]))
def test_a_write_with_no_key_and_no_check_since_is_never_safe(charge, outcome):
    assert standing(replace(charge, attempts=(*charge.attempts, attempt(outcome, 1))), now=5000)[1] != "safe"


@given(steps, st.sampled_from(rules.Kind), authorities)
def test_a_plan_runs_only_safe_steps(charge, kind, authority):
    order = case(charge, replace(charge, id="refund", undoes="charge", attempts=()), step("ship"))
    found = assess(*order.steps, authority=authority)
    assert all(found[each.step.id].verdict.safe for each in plan(kind, order, authority=authority).run)
