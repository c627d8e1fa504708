"""A batch's preview loads less evidence than a single decision does, and must reach the same plans."""

from datetime import UTC

from escalations.domain.situation import load_for_plans, load_situations
from escalations.models import Escalation
from loose_ends_client.rules import Kind
from tests.support.world import example


def test_no_plan_depends_on_what_a_preview_leaves_out(world):
    escalation = world.agent.hand_over(example("charge-timed-out"))
    world.manager.decide(escalation, "verify")
    rows = list(Escalation.objects.all())
    [whole], [partial] = load_situations(rows), load_for_plans(rows, UTC)
    assert whole.case.expectations and whole.remediation
    assert [partial.plan(kind) for kind in Kind] == [whole.plan(kind) for kind in Kind]
