"""The demo's sample history."""

from collections import Counter

import pytest
from django.utils import timezone

from escalations.models import Delivery, Escalation, Event, Notice, RecurringFailure
from loose_ends.demo import accounts
from loose_ends.demo.history.generate import write_history
from loose_ends_client.rules import Pattern
from reviewers.models import Reviewer
from tests.escalations.pages.reading import Page

pytestmark = pytest.mark.full


def test_the_history_is_closed_marked_silent_and_tells_something(world, client):
    world.queue.slug = "not-the-demos"
    world.queue.save()
    accounts.ensure_people_and_queues()
    now = timezone.now()
    for _ in range(2):
        write_history(now, days=13)

    every = list(Escalation.objects.order_by("pk"))
    assert all(each.is_closed and each.sample and "[Sample]" in each.title for each in every)
    assert [each.created_at for each in every] == sorted(each.created_at for each in every)
    # The first 48 bits of an id are its time in milliseconds.
    assert max(each.pk.int >> 80 for each in every) < now.timestamp() * 1000
    assert not Event.objects.filter(at__gt=now).exists()
    assert all(each.transaction.created_at <= each.created_at for each in every)
    assert (Notice.objects.count(), Delivery.objects.count()) == (0, 0)
    assert {name for each in every for name in each.patterns} == set(Pattern)
    assert {each.outcome for each in every} >= {"verified", "reported", "compensated", "attested", "unknown"}
    [(_, outage), (_, next_busiest)] = Counter(each.created_at.date() for each in every).most_common(2)
    assert outage > 3 * next_busiest
    assert {each.origin for each in every} == {"handoff", "silence"}
    assert {each.stopped for each in every} == {"", "too_early", "rightly", "too_late"}
    fates = set(RecurringFailure.objects.exclude(fix_url="").values_list("status", "times_reopened"))
    assert fates == {("fixed", 0), ("open", 1)}

    client.force_login(Reviewer.objects.get(email=accounts.MANAGER))
    assert Page(client, client.get("/reports")).text("#sample .figure") == str(len(every))
