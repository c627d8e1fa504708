"""How a batch's items get their turns."""

from datetime import timedelta

import pytest
from django.utils import timezone

from escalations.actions.batches import pacing
from escalations.actions.batches.pacing import advance
from escalations.models import Remediation
from tests.escalations.storms.storm import (
    charge,
    charges,
    counts,
    pending,
    reporting,
    reread,
    run,
    send,
    steer,
)
from tests.support.world import check


def most_started_in_a_second():
    starts = list(Remediation.objects.exclude(started_at=None).values_list("started_at", flat=True))
    return max(sum(first <= at < first + timedelta(seconds=1) for at in starts) for first in starts)


def test_more_workers_do_not_quicken_it_and_lost_time_is_not_made_up(world):
    batch = send(world.reviewer, "verify", charges(world, 4), per_second=2)
    assert [advance(batch["id"]) for _ in range(3)] == [0.5] * 3
    assert len(pending(world.agent)) == 1
    world.wait(600, sweeping=False)
    for _ in range(3):
        advance(batch["id"])
    assert len(pending(world.agent)) == 2


def test_an_agent_that_comes_back_is_not_flooded(world):
    batch = send(world.reviewer, "verify", charges(world, 9), per_second=3)
    run(world, batch, 60, tick=6)
    assert len(pending(world.agent)) == 3
    run(world, batch, 4, reporting(world), tick=0.2)
    assert counts(world.viewer, batch) == {"succeeded": 9}
    assert most_started_in_a_second() == 3


def test_a_provider_that_stops_answering_is_not_sent_more(world):
    batch = send(world.reviewer, "verify", charges(world, 22), per_second=1)
    run(world, batch, 25, world.agent.start, tick=1)
    assert counts(world.viewer, batch) == {"started": 20, "waiting": 2}


def test_pausing_holds_the_rest_until_it_is_resumed(world):
    batch = send(world.reviewer, "retry", charges(world, 3, "absent"))
    run(world, batch, 0.25, reporting(world))
    assert steer(world.colleague, batch, "pause")["state"] == "paused"
    run(world, batch, 2, reporting(world), tick=1)
    assert counts(world.viewer, batch) == {"succeeded": 1, "waiting": 2}
    run(world, steer(world.colleague, batch, "resume"), 1, reporting(world))
    assert reread(world.viewer, batch)["state"] == "done"


def test_stopping_cancels_those_not_started_and_loses_none(world):
    found = charges(world, 5, "absent")
    batch = send(world.reviewer, "retry", found)
    run(world, batch, 0.75)
    started, *unstarted = pending(world.agent)
    world.agent.start(started)

    assert steer(world.colleague, batch, "stop")["state"] == "stopped"

    run(world, batch, 1)
    assert [world.agent.start(each, status=409)["code"] for each in unstarted] == ["not_pending"] * 2
    world.agent.report(started)
    assert counts(world.viewer, batch) == {"succeeded": 1, "cancelled": 4}
    now = [world.viewer.read(each) for each in found]
    assert [each["state"] for each in now] == ["closed", "open", "open", "open", "open"]
    steer(world.reviewer, batch, "resume", 409)
    rest = send(world.reviewer, "retry", now)
    run(world, rest, 2, reporting(world))
    assert counts(world.viewer, rest) == {"succeeded": 4, "left_out": 1}
    assert Remediation.objects.exclude(started_at=None).count() == 5


@pytest.mark.parametrize(
    ("outcome", "result"), [("failed", None), ("unknown", None), ("succeeded", "differs")]
)
def test_it_pauses_itself_when_results_keep_failing(world, outcome, result):
    batch = send(world.reviewer, "retry", charges(world, 7, "absent"))
    world.wait(1, sweeping=False)
    run(world, batch, 2, reporting(world, outcome, result))
    paused = reread(world.viewer, batch)
    assert (paused["state"], paused["note"]) == ("paused", "Paused itself: 5 of the last 5 results failed.")
    assert counts(world.viewer, batch) == {outcome: 5, "waiting": 2}
    run(world, steer(world.reviewer, batch, "resume"), 1, reporting(world))
    assert reread(world.viewer, batch)["state"] == "done"


def test_a_check_that_came_too_early_is_repeated_within_the_batch(world):
    early, settled = charge(world, 1, seconds_ago=10), charge(world, 2)
    batch = send(world.reviewer, "verify", [early, settled])
    run(world, batch, 1, reporting(world, result="absent"))
    assert counts(world.viewer, batch) == {"succeeded": 1, "to_repeat": 1}
    run(world, batch, 110, reporting(world, result="absent"), tick=55)
    assert Remediation.objects.count() == 2

    run(world, batch, 30, reporting(world, result="absent"), tick=10)

    assert (reread(world.viewer, batch)["state"], counts(world.viewer, batch)) == ("done", {"succeeded": 2})
    assert world.viewer.read(early)["verdict"]["reason"] == "proven_absent"
    assert Remediation.objects.count() == 3


def test_a_repeat_is_dropped_once_something_else_settles_it(world):
    early = charge(world, 1, seconds_ago=10)
    batch = send(world.reviewer, "verify", [early])
    run(world, batch, 0.5, reporting(world, result="absent"))
    world.agent.add_evidence(early, {"id": "charge", "checks": [check("present")]})
    assert send(world.colleague, "confirm", [world.viewer.read(early)])["left_out"] == []
    run(world, batch, 400, tick=130)
    assert (reread(world.viewer, batch)["state"], Remediation.objects.count()) == ("done", 1)


def test_a_check_that_cannot_tell_is_not_repeated(world):
    batch = send(world.reviewer, "verify", charges(world, 6, seconds_ago=10))
    run(world, batch, 2.5, reporting(world, result="inconclusive"))
    assert (reread(world.viewer, batch)["state"], Remediation.objects.count()) == ("done", 6)


def test_a_worker_that_dies_in_a_turn_leaves_no_half_of_it(world, monkeypatch):
    batch = send(world.reviewer, "retry", charges(world, 1, "absent"))
    decide = pacing.decide

    def die(*arguments, **options):
        decide(*arguments, **options)
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(pacing, "decide", die)
        advance(batch["id"])
    assert (Remediation.objects.count(), counts(world.viewer, batch)) == (0, {"waiting": 1})
    advance(batch["id"])
    assert Remediation.objects.get().created_at == timezone.now()
