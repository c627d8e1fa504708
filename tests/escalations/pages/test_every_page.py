import itertools

from django.db import connection
from django.test.utils import CaptureQueriesContext

from reviewers.grants import Role, grant
from reviewers.queues import add_queue
from tests.escalations.storms.storm import charge, charges, send
from tests.support.crawling import crawl
from tests.support.world import attempt, check, example, handoff, step

_orders = itertools.count(0, 2)


def grow(world, numbers, first):
    """Adds rows to every list: people, queues, agents, escalations in each state, and a timeline."""
    for n in numbers:
        person = world.person(f"person-{n}", Role.REVIEWER)
        grant(world.reviewer.record, add_queue(f"queue-{n}", owner=person.record), Role.VIEWER)
        agent = world.add_agent(f"agent-{n}")
        details = {
            "workflow": f"flow-{n}",
            "amount": {"value": n, "currency": "EUR"},
            "references": {"order": "1042"},
        }
        for sender in (agent, world.agent):
            doubtful = sender.hand_over(
                handoff(step("charge", attempt(error=f"Fault {'x' * n}")), transaction=details)
            )
            person.do(doubtful, "claim")
            closed = sender.hand_over(
                handoff(step("charge", attempt(), check("absent")), transaction=details)
            )
            sender.carry_out(person.decide(closed, "retry"))
            person.do(
                sender.hand_over(handoff(transaction=details)),
                "close",
                outcome="unknown",
                revision=1,
                reason="Lost",
            )
        world.agent.hand_over(example("charge-timed-out") | {"key": f"again-{n}"})
        person.do(first, "notes", text="Seen")
        for kind, found in (("confirm", "present"), ("retry", "absent"), ("compensate", "differs")):
            _, batched = charges(world, 2, found, first=next(_orders))
            send(person, kind, [batched])
        charge(world, next(_orders))
    world.wait(1)


def test_no_page_makes_more_queries_as_its_rows_grow(world):
    first = world.agent.hand_over(example("charge-timed-out") | {"severity": "critical"})
    browser = world.person("administrator", admin=True).browser()
    queries = {}

    def fetch(path):
        # Without what it has seen, a poll answers in full.
        with CaptureQueriesContext(connection) as captured:
            response = browser.get(path.replace("seen=", "ignored="), follow=True)
            content = response.getvalue()
        assert response.status_code in (200, 204), path
        queries[path] = len(captured)
        return content.decode() if "html" in response["Content-Type"] else None

    grow(world, range(1, 3), first)
    paths = dict(crawl(fetch, "/", attributes=("href", "formaction", "hx-get")))
    assert {"escalations/<uuid:escalation_id>", "escalations/<uuid:escalation_id>/related"} <= set(paths)
    assert {"batches/<uuid:batch_id>", "groups/<slug:cause>/export"} <= set(paths)
    managers = {"review", "review/reconciliation", "reports", "escalations/<uuid:escalation_id>/sign-off"}
    assert {*managers, "escalations/<uuid:escalation_id>/record"} <= set(paths)
    before = dict(queries)
    grow(world, range(3, 6), first)
    for path in before:
        fetch(path)
    assert {path: (before[path], count) for path, count in queries.items() if count > before[path]} == {}
