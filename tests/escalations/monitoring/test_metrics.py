import math

import pytest
from django.db import OperationalError, connection
from django.db.migrations.recorder import MigrationRecorder
from django.test.utils import CaptureQueriesContext
from prometheus_client.parser import text_string_to_metric_families
from psycopg.errors import DiskFull, InternalError_

from escalations.actions.remediation.deliveries import deliver
from escalations.models import Delivery
from escalations.monitoring import counters
from tests.escalations.monitoring.beats import beat
from tests.support.callback_listener import Listener
from tests.support.world import attempt, check, handoff, step

TOKEN = "a-token-for-prometheus"


@pytest.fixture
def scrape(client, settings, world):
    settings.METRICS_TOKEN = TOKEN

    def samples():
        """Each value under its name and its labels' values, in the order of the labels' names."""
        text = client.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).text
        found = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
        return {
            " ".join([s.name.removeprefix("loose_ends_"), *dict(sorted(s.labels.items())).values()]): s.value
            for s in found
        }

    return samples


def test_only_its_own_token_opens_it_and_that_opens_nothing_else(world, client, settings):
    def status(token, path="/metrics"):
        return client.get(path, headers={"Authorization": f"Bearer {token}"}).status_code

    assert status("") == 404
    settings.METRICS_TOKEN = TOKEN
    administrator = world.person("administrator", admin=True)
    assert {status(token) for token in ("", "é", TOKEN[:-1], administrator.token)} == {401}
    assert (status(TOKEN), status(TOKEN, "/api/v1/escalations")) == (200, 401)


def test_the_backlog_counts_what_is_open(world, scrape):
    closed = world.agent.hand_over(handoff(severity="critical"))
    world.reviewer.do(closed, "close", outcome="unknown", revision=1, reason="Lost")
    world.wait(100)
    claimed, _ = (world.agent.hand_over(handoff(severity="critical")) for _ in range(2))
    world.reviewer.do(claimed, "claim")
    world.wait(20)
    world.agent.hand_over(handoff(severity="low"))
    expected = {
        "escalations_open payments critical": 2,
        "escalations_open payments low": 1,
        "escalations_open support critical": 0,
        "escalations_unclaimed payments critical": 1,
        "escalations_overdue claim payments": 0,
        "oldest_open_seconds payments": 20,
        "oldest_open_seconds support": 0,
    }
    assert scrape().items() >= expected.items()
    world.wait(90 * 86400, sweeping=False)
    late = scrape()
    assert (late["escalations_overdue claim payments"], late["escalations_overdue close payments"]) == (2, 3)
    assert late["deadline_lag_seconds"] > 89 * 86400


def test_lag_is_waiting_for_a_worker_and_not_for_an_agent_that_fails(world, scrape, settings):
    settings.CALLBACK_ALLOW = ["127.0.0.1"]
    with Listener() as listener:
        agent = world.add_agent("billing", callback_url=listener.open(500).url)
        world.reviewer.decide(agent.hand_over(handoff(step("charge", attempt(), check("absent")))), "retry")
        world.wait(45, sweeping=False)
        waiting = {"callbacks_pending": 1, "oldest_unstarted_seconds billing": 45}
        assert scrape().items() >= (waiting | {"delivery_lag_seconds": 45}).items()
        deliver(Delivery.objects.get().pk)
    assert scrape().items() >= (waiting | {"delivery_lag_seconds": 0, "callbacks_failing billing": 1}).items()


def test_a_sweep_that_never_ran_is_infinitely_old(scrape):
    assert math.isinf(scrape()["sweep_age_seconds"])
    beat("worker", swept=9000)
    beat("worker", swept=600)
    beat("worker", heard=600)
    found = scrape()
    assert 600 <= found["sweep_age_seconds"] < 9000
    assert (found["processes worker"], found["processes scheduler"]) == (2, 0)


def test_requests_and_committed_events_are_counted_even_across_an_outage(
    world, scrape, django_capture_on_commit_callbacks
):
    def unreachable(*statement):
        raise OperationalError

    counters.save()
    before = scrape()
    with django_capture_on_commit_callbacks(execute=True):
        world.reviewer.do(world.agent.hand_over(handoff()), "claim")
    with connection.execute_wrapper(unreachable), pytest.raises(OperationalError):
        counters.save()
    counters.save()
    grown = {name: value - before.get(name, 0) for name, value in scrape().items()}
    assert grown["requests_total api 201"] == grown["events_total claimed"] == 1
    assert grown["request_seconds_count api"] == grown["request_seconds_bucket api +Inf"] == 2


def test_a_scrape_makes_no_more_queries_as_queues_and_agents_are_added(world, scrape):
    counts = []
    for agent in (world.agent, world.other_agent):
        agent.hand_over(handoff())
        with CaptureQueriesContext(connection) as captured:
            scrape()
        counts.append(len(captured))
    assert counts[0] == counts[1]


def test_a_database_that_cannot_store_a_handoff_is_not_ready_and_the_process_is_alive(db, client):
    def ask(path):
        # As a load balancer asks: by the machine's address.
        answer = client.get(path, headers={"Host": "10.1.2.3:8000"})
        return answer.status_code, answer.text.strip()

    assert ask("/readyz") == (200, "ok")
    MigrationRecorder(connection).record_unapplied("escalations", "0001_initial")
    assert ask("/readyz") == (503, "The database has not been migrated.")
    connection.cursor().execute("SET LOCAL transaction_read_only = on")
    assert ask("/readyz") == (503, "The database is read-only.")
    with CaptureQueriesContext(connection) as captured:
        assert ask("/livez") == (200, "ok")
    assert not captured
    connection.set_rollback(True)


@pytest.mark.parametrize(
    "error",
    [DiskFull("No space left on device"), InternalError_("could not write to file: Disk quota exceeded")],
)
def test_with_a_full_disk_it_is_not_ready_and_a_handoff_is_told_why(world, client, error):
    """The drill fills a real disk."""

    def full(execute, sql, *arguments):
        if "generate_series" not in sql and "INSERT" not in sql:
            return execute(sql, *arguments)
        with connection.wrap_database_errors:
            raise error

    with connection.execute_wrapper(full):
        assert client.get("/readyz").text == "The database's disk is full.\n"
        assert client.get("/readyz").status_code == 503
        refused = world.agent.request("PUT", "/transactions/order-1", {"steps": []})
    assert (refused.status_code, refused["Retry-After"]) == (503, "5")
    assert refused.json()["detail"].startswith("The database's disk is full.")
    assert client.get("/readyz").status_code == 200


def test_the_probe_really_writes_a_file_and_a_limit_on_such_files_is_not_a_full_disk(db, client):
    errors = []

    def noting(execute, *arguments):
        try:
            return execute(*arguments)
        except OperationalError as error:
            errors.append(str(error))
            raise

    connection.cursor().execute("SET LOCAL temp_file_limit = '100kB'")
    with connection.execute_wrapper(noting):
        assert client.get("/readyz").status_code == 200
    assert "temp_file_limit" in errors[0]


def test_a_middleware_that_finds_the_database_down_answers_503_too(db, client):
    def down(*_):
        raise OperationalError("the connection is closed")

    client.raise_request_exception, client.cookies["sessionid"] = False, "a" * 32
    with connection.execute_wrapper(down):
        refused = client.get("/")
    assert (refused.status_code, refused["Retry-After"]) == (503, "5")
