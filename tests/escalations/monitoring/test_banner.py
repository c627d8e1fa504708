import pytest
from bs4 import BeautifulSoup
from django.db import connection

from escalations.models import Heartbeat
from escalations.monitoring.heartbeat import HeartbeatThread, timed_sweep
from escalations.monitoring.processes import Heartbeats, ProcessKind
from tests.escalations.monitoring.beats import all_well, beat
from tests.support.world import handoff

SWEEPING = {"begun": 0, "swept": 0}


def banner(person):
    page = BeautifulSoup(person.browser().get("/").content, "html.parser")
    return " ".join(page.select_one("#outage").text.split())


@pytest.mark.parametrize(
    ("workers", "schedulers", "said"),
    [
        ([SWEEPING], [{}], ""),
        ([SWEEPING, {"heard": 600}], [{"heard": 600}, {}], ""),
        # A restart, and an installation whose worker has only just come.
        ([SWEEPING | {"stopped": True}], [{"stopped": True}], ""),
        ([{"started": 0}], [{}], ""),
        ([], [], "The worker and the scheduler have gone quiet"),
        ([{"heard": 600, "swept": 600}], [{}], "The worker has gone quiet"),
        ([{"swept": 600}], [{"heard": 600, "stopped": True}], "The scheduler has gone quiet"),
        ([{"begun": 600, "swept": 600}], [{}], "No work is reaching the worker"),
        ([{"begun": 0, "swept": 600}], [{}], "The worker’s sweep is not finishing"),  # noqa: RUF001
        (
            [SWEEPING | {"failing_steps": ["deadlines"]}],
            [{}],
            "Some of the worker’s routine work keeps failing",  # noqa: RUF001
        ),
        ([SWEEPING, {"stopped": True, "failing_steps": ["deadlines"]}], [{}], ""),
    ],
)
def test_it_names_the_part_that_is_missing(world, workers, schedulers, said):
    beat("web")
    for part, processes in {"worker": workers, "scheduler": schedulers}.items():
        for process in processes:
            beat(part, **process)
    assert banner(world.viewer).partition(".")[0] == said


def test_the_first_seconds_of_an_installation_are_no_outage(world):
    beat("web", started=0)
    assert banner(world.viewer) == ""


def test_only_an_administrator_is_told_what_to_run(world):
    beat("web")
    assert banner(world.viewer).endswith("Tell an administrator.")
    assert "loose-ends doctor" in banner(world.person("administrator", admin=True))


def test_an_open_page_is_told_only_of_a_change(world):
    browser = world.viewer.browser()
    _, worker, _ = all_well()
    assert browser.get("/outage?seen=").status_code == 204
    assert "quiet" not in browser.get("/outage?seen=worker").text
    worker.delete()
    assert "The worker has gone quiet" in browser.get("/outage?seen=").text
    assert browser.get("/outage?seen=worker").status_code == 204


def test_watching_costs_a_page_one_query_and_the_api_none(world):
    def monitoring_queries(request):
        captured = []
        with connection.execute_wrapper(lambda run, sql, *rest: captured.append(sql) or run(sql, *rest)):
            request()
        return sum(any(name in sql.lower() for name in ("heartbeat", "tally")) for sql in captured)

    assert monitoring_queries(lambda: banner(world.viewer)) == 1
    assert monitoring_queries(lambda: world.agent.hand_over(handoff())) == 0


def test_a_heart_tells_of_its_sweeps_its_clock_and_its_end(world):
    thread = HeartbeatThread(ProcessKind.WORKER)
    with timed_sweep():
        pass
    thread.beat()
    (row,) = Heartbeats().running()
    assert Heartbeats().last_sweep == row and row.sweep_begun_at <= row.swept_at <= row.at
    world.wait(row.clock_ahead.total_seconds() * -1 + 86400, sweeping=False)
    thread.beat(stopped=True)
    assert Heartbeats().running() == []
    assert round(Heartbeat.objects.get().clock_ahead.total_seconds() / 3600) == 24


def test_a_new_process_clears_away_only_the_dead_of_its_own_part(db):
    _, *kept = beat("worker", 600), beat("worker"), beat("scheduler", 600)
    HeartbeatThread(ProcessKind.WORKER).beat()
    assert set(Heartbeat.objects.filter(pid=7)) == set(kept)
