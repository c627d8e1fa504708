"""What must hold of an order, judged by the provider's ledger and never by the rules under test."""

from datetime import timedelta

from django.conf import settings

from loose_ends_client import rules
from loose_ends_client.rules import Kind, Outcome, VerdictReason


def nothing_is_doubled(order):
    assert not order.provider.doubled(), f"Paid twice: {order.provider.doubled()}"


def closings_are_true(order):
    """Judges each closing once, straight after it: another escalation may go on to change the ledger."""
    for situation in order.situations():
        escalation = situation.escalation
        if escalation.is_closed and escalation.pk not in order.judged:
            order.judged.add(escalation.pk)
            order.seen[f"closed {escalation.outcome}{order.phase}"] += 1
            if escalation.outcome == Outcome.VERIFIED:
                _ledger_agrees(order, situation)
            if escalation.outcome == Outcome.COMPENSATED:
                assert not any(map(order.provider.stands, order.steps)), "Compensated, yet a write stands."


def no_danger_is_on_offer(order):
    """A search seldom takes the worst next move, so judge what is allowed as well as what was done."""
    running = order.in_flight()
    if running and running.started_at and running.kind != Kind.VERIFY:
        return
    for each in order.situations()[0].assessments.values():
        if each.verdict.safe:
            _retry_is_harmless(order, each.step, each.verdict)
    for situation in order.still_open():
        if rules.reconcile(situation.case, situation.assessments).outcome == Outcome.VERIFIED:
            _ledger_agrees(order, situation)


def _ledger_agrees(order, situation):
    assert order.balanced(), "Verified, yet the books do not balance."
    landings = [write.lands_at for writes in order.provider.ledger.values() for write in writes]
    assert all(at <= order.seen_balanced_at for at in landings), "Verified on a look at an older ledger."
    for step in filter(situation.case.is_live, situation.case.steps):
        # Only a check can expose a false 200, and a step that was accepted needs none.
        assert order.provider.stands(step.id) or step.id in order.provider.lied_about, (
            f"Verified, yet {step.id} is not in the ledger."
        )


def _retry_is_harmless(order, step, verdict):
    provider = order.provider
    stalled = [runner for runner in order.runners if step.id in runner.may_still_send()]
    if verdict.reason != VerdictReason.KEY_PROTECTS:
        assert not provider.writes(step.id), f"{step.id} is {verdict.reason}, yet it was written."
        assert not stalled, f"{step.id} is {verdict.reason}, yet a runner may still send it."
        return
    assert {write.key for write in provider.writes(step.id)} <= {step.idempotency.key}, "Another key wrote."
    last_sent = max([verdict.until - order.skew, *(runner.last_moment for runner in stalled)])
    last_landing = last_sent + timedelta(seconds=provider.terms.settle_seconds)
    assert provider.remembers_keys_at(step.id, last_landing), f"{step.id} could land after its key lapses."


def take_the_way_forward(order):
    """Close all that is open with truthful checks, renewal and a sound agent. Nothing is closed by hand."""
    order.phase = " on the way forward"
    if order.in_flight() or order.provider.in_transit or any(r.may_still_send() for r in order.runners):
        # A decision that nobody starts lapses within an hour, and a silent runner times out.
        order.wait(3600 + settings.RESULT_TIMEOUT)
        closings_are_true(order)
    while order.still_open():
        before = len(order.still_open())
        _close_one(order)
        assert len(order.still_open()) < before, "An escalation has no way forward."
    nothing_is_doubled(order)


def _close_one(order):
    provider = order.provider
    order.wait(settings.RESULT_TIMEOUT + provider.terms.settle_seconds + 10, sweeping=False)
    looks = [order.look(step) for step in order.situations()[0].assessments]
    target = order.still_open()[0].escalation.pk
    order.post({"steps": looks, "expectations": order.observe()})
    closings_are_true(order)
    if doubted := [
        name for name, each in order.situations()[0].assessments.items() if each.finding.doubted_for
    ]:
        order.post(
            {"steps": [order.look(step, by_hand=True) for step in doubted]}, order.world.reviewer.record
        )
        closings_are_true(order)

    def current():
        return next((each for each in order.still_open() if each.escalation.pk == target), None)

    if current() and current().conditions.authority_expires_at:
        order.renew(current(), 86400)
    if (situation := current()) is None:
        return
    live = [step.id for step in situation.case.steps if situation.case.is_live(step)]
    spoiled = any(provider.look(step) == "differs" for step in live)
    if not spoiled and not order.started_kinds & {Kind.ABORT, Kind.COMPENSATE}:
        failed = situation.escalation.failed_step
        kind = Kind.CONFIRM if provider.stands(failed) else Kind.RETRY if failed in live else Kind.SKIP
        _carry_out(order, situation, kind)
        assert all(map(provider.stands, live)), "Going on left a step undone."
        assert current() is None or (order.expects_balance and not order.balanced()), "It did not close."
    if current() and any(map(provider.stands, order.steps[:2])):
        _carry_out(order, current(), Kind.COMPENSATE)
        assert not any(map(provider.stands, order.steps[:2])), "Compensating left a step standing."
    if current():
        _carry_out(order, current(), Kind.ABORT)


def _carry_out(order, situation, kind):
    remediation = order.decide(situation, kind, situation.escalation.assignee or order.world.reviewer.record)
    assert remediation, f"No way forward: {kind} was refused. {situation.plan(kind).obstacles}"
    runner = order.start(remediation)
    assert runner, f"No way forward: {kind} could not start."
    while runner.todo:
        runner.advance("ok")
    order.wait(5, sweeping=False)
    if kind.goes_on and order.dice.random() < 0.4:
        # The bare result comes first, and the evidence that should close it follows.
        order.post({"remediation": remediation.pk, **runner.result(terse=True)})
        closings_are_true(order)
    result = runner.result(terse=False)
    result["steps"] = [step | order.look(step["id"]) for step in result["steps"]]
    order.post({"remediation": remediation.pk, **result, "expectations": order.observe()})
    closings_are_true(order)
