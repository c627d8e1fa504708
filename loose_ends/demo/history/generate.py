"""Planning and writing the sample history: quiet days, an outage, a slow queue and a growing failure."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial

from django.db.models import F
from django.db.transaction import atomic

from escalations.models import Escalation, Notice
from loose_ends.demo import accounts
from loose_ends.demo.history import stories
from loose_ends.demo.history.clock import replace_process_clock
from loose_ends.demo.history.recurrences import write_recurring_failures
from loose_ends.demo.history.sample_case import SampleCase, Workflow
from reviewers.grants import Role, people_with
from reviewers.models import Queue
from transactions.agents import add_agent

Story = Callable[[SampleCase], None]

DAYS = 28
_OUTAGE_DAYS_AGO = 12
_SIGNED_OFF_AFTER = timedelta(days=9)
_ORDER = Workflow(
    "sample orders", accounts.PAYMENTS, "order", "cards", "Charge the card", "Refund it", "Send the receipt"
)
_RENEWAL = Workflow(
    "sample renewals",
    accounts.PAYMENTS,
    "renewal",
    "billing",
    "Collect the fee",
    "Credit it",
    "Send the invoice",
    lacks=("checks",),
)
_RETURN = Workflow(
    "sample returns",
    accounts.REFUNDS,
    "return",
    "bank",
    "Pay the refund",
    "Recall it",
    "Tell the customer",
    lacks=("key", "checks", "input"),
)
_EVERYDAY: list[Story] = [
    *[stories.lost_answer] * 4,
    *[stories.lost_request] * 3,
    *[stories.nothing_to_verify, stories.declined] * 2,
    *(stories.retry_refused, stories.never_established, stories.settled_itself),
    *(stories.done_twice, stories.told_too_soon, stories.overdue_agent),
]
_IN_THE_OUTAGE = [stories.lost_answer, stories.lost_request, stories.lost_answer, stories.retry_refused]


@dataclass(frozen=True)
class _Planned:
    """A sample escalation to create. `claim_after` and `work_for` are in minutes."""

    at: datetime
    workflow: Workflow
    story: Story
    claim_after: float
    work_for: float
    severity: str = "normal"


@atomic
def write_history(now: datetime, days: int = DAYS) -> None:
    """Write the sample history, unless it exists. This replaces the clock, so give it its own process.

    It is one database transaction, so the sweep never sees an open sample and nobody is notified of one.
    """
    if Escalation.objects.filter(sample=True).exists():
        return
    chance = random.Random(6)
    queues = {
        queue.slug: queue for queue in Queue.objects.filter(slug__in=[accounts.PAYMENTS, accounts.REFUNDS])
    }
    # These agents have no callback URL, so nothing is ever sent to them.
    agents = {
        workflow: add_agent(f"sample-{workflow.thing}-agent", queue=queues[workflow.queue])[0]
        for workflow in (_ORDER, _RENEWAL, _RETURN)
    }
    people = people_with(queues[accounts.PAYMENTS], Role.REVIEWER).filter(email__in=accounts.PEOPLE)
    manager, reviewer = people.order_by("email")
    with replace_process_clock(now) as clock:
        for number, planned in enumerate(sorted(_plan(now, days, chance), key=lambda each: each.at), 501):
            clock.now = planned.at
            pair = (manager, reviewer) if chance.random() < 0.25 else (reviewer, manager)
            amount, currency = (
                Decimal(chance.randrange(1500, 70000)).scaleb(-2),
                chance.choice(["EUR", "EUR", "USD"]),
            )
            case = SampleCase(
                *(clock, planned.workflow, agents[planned.workflow], *pair, number, amount, currency),
                *(planned.severity, planned.claim_after, planned.work_for),
            )
            planned.story(case)
            if planned.at < now - _SIGNED_OFF_AFTER and case.escalation.needs_sign_off:
                case.wait(2 * 24 * 60)
                case.sign_off(manager)

    samples = Escalation.objects.filter(agent__in=agents.values())
    samples.update(sample=True, counted_in=F("queue"))
    Notice.objects.filter(event__escalation__in=samples).delete()
    write_recurring_failures(manager, reviewer)


def _plan(now: datetime, days: int, chance: random.Random) -> Iterator[_Planned]:
    everyday = _shuffled_forever(chance)
    for days_ago in range(days, 0, -1):
        midnight = now.replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=days_ago)

        def some_time(start: datetime = midnight) -> datetime:
            return start + timedelta(seconds=chance.randrange(7 * 3600, 18 * 3600))

        for _ in range(chance.randint(1, 3)):
            workflow, severity = (
                chance.choice([_ORDER, _ORDER, _RENEWAL]),
                chance.choice(["normal"] * 3 + ["high"]),
            )
            yield _Planned(
                some_time(), workflow, next(everyday), chance.uniform(2, 22), chance.uniform(2, 25), severity
            )
        if days_ago > 1 and chance.random() < 0.6:
            at, slowest = some_time(), 3000 if days_ago > 3 else 1000
            yield _Planned(at, _RETURN, next(everyday), chance.uniform(100, slowest), chance.uniform(20, 200))
        if days_ago < 10 and (days_ago < 5 or days_ago % 2):
            yield _Planned(
                some_time(), _RENEWAL, stories.wrong_amount, chance.uniform(5, 40), chance.uniform(10, 50)
            )
        if days_ago == _OUTAGE_DAYS_AGO:
            for index in range(18):
                story = partial(
                    _IN_THE_OUTAGE[index % 4], error="503 Service Unavailable from the card gateway"
                )
                at = midnight + timedelta(hours=15, minutes=3 * index + chance.random())
                yield _Planned(at, _ORDER, story, 60 + 70 * index, chance.uniform(5, 20))


def _shuffled_forever(chance: random.Random) -> Iterator[Story]:
    """Yield the everyday stories in random order, using each once before any is repeated."""
    while True:
        yield from chance.sample(_EVERYDAY, len(_EVERYDAY))
