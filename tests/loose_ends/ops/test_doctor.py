import io
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from escalations.actions.remediation.deliveries import deliver
from escalations.models import Delivery, Heartbeat
from escalations.monitoring.heartbeat import variable_digests
from tests.escalations.monitoring.beats import all_well, beat
from tests.support.callback_listener import Listener
from tests.support.installation import Installation, free_port
from tests.support.world import attempt, check, handoff, step


@pytest.fixture
def doctor(world, settings):
    """Gives the exit status and what was printed."""
    settings.BROKER_URL = ""
    all_well()

    def run():
        printed, status = io.StringIO(), 0
        try:
            call_command("doctor", stdout=printed)
        except SystemExit as leaving:
            status = leaving.code
        return status, printed.getvalue()

    return run


def rows(part):
    return Heartbeat.objects.filter(part=part)


def execute(statement):
    connection.cursor().execute(statement)


def differing(name):
    beat("worker", host="stray", variables=variable_digests() | {name: "other"})


@pytest.mark.parametrize(
    ("harm", "said"),
    [
        (lambda: Heartbeat.objects.update(stopped=True), "Run `loose-ends serve`"),
        (lambda: rows("worker").delete(), "Run `loose-ends worker`"),
        (lambda: rows("scheduler").update(stopped=True), "Run `loose-ends scheduler`"),
        (lambda: rows("worker").update(swept_at=None), "Sweeps begin and do not finish"),
        (lambda: rows("worker").update(swept_at=None, sweep_begun_at=None), "the broker is up"),
        (lambda: rows("web").update(clock_ahead=timedelta(seconds=-40)), "web-1 is 40 seconds"),
        (lambda: differing("LOOSE_ENDS_SECRET_KEY"), "another in worker on stray"),
        (lambda: differing("LOOSE_ENDS_BASE_URL"), "LOOSE_ENDS_BASE_URL has one value in"),
        (lambda: execute("SET LOCAL synchronous_commit = off"), "Set synchronous_commit = on"),
        (lambda: execute("SET LOCAL transaction_read_only = on"), "at the primary"),
        (lambda: MigrationRecorder.Migration.objects.last().delete(), "Run `loose-ends migrate`"),
    ],
)
def test_each_fault_is_one_problem_with_its_fix(doctor, harm, said):
    assert doctor()[0] == 0
    harm()
    status, printed = doctor()
    connection.set_rollback(True)  # A read-only transaction cannot check its constraints.
    assert (status, printed.count("PROBLEM")) == (1, 1) and said in printed


def test_a_late_callback_is_our_problem_and_a_failing_one_is_the_agents(doctor, world, settings):
    settings.CALLBACK_ALLOW = ["127.0.0.1"]
    with Listener() as listener:
        agent = world.add_agent("billing", callback_url=listener.open(500).url)
        world.reviewer.decide(agent.hand_over(handoff(step("charge", attempt(), check("absent")))), "retry")
        world.wait(120, sweeping=False)
        assert "PROBLEM  Waiting work: A callback has waited 2 min" in doctor()[1]
        deliver(Delivery.objects.get().pk)
    printed = doctor()[1]
    assert "A callback has waited" not in printed
    assert "Callbacks to billing are failing (1 waiting): The agent answered 500." in printed


@pytest.mark.parametrize(
    ("status", "headers", "said"),
    [
        (200, {"X-Request-ID": "1"}, "ok       Address"),
        (200, {}, "Something other than Loose Ends"),
        (301, {"Location": "{}/accounts/login/"}, "X-Forwarded-Proto"),
        (400, {"X-Request-ID": "1"}, "pass on the Host header"),
        (502, {}, "where the proxy looks"),
    ],
)
def test_it_tells_what_a_proxy_does_wrong(doctor, settings, monkeypatch, status, headers, said):
    with Listener() as proxy:
        settings.BASE_URL = proxy.origin
        monkeypatch.setenv("LOOSE_ENDS_BASE_URL", proxy.origin)
        proxy.open((status, {name: value.format(proxy.origin) for name, value in headers.items()}, b""))
        assert said in doctor()[1]


def test_with_everything_down_it_names_each_server_and_no_password(tmp_path):
    nowhere = f"me:hunter2@127.0.0.1:{free_port()}"
    environment = {
        "LOOSE_ENDS_DATABASE_URL": f"postgresql://{nowhere}/ends",
        "LOOSE_ENDS_BROKER_URL": f"redis://{nowhere}",
        "LOOSE_ENDS_EMAIL_URL": f"smtp://{nowhere}",
        "LOOSE_ENDS_METRIC_TOKEN": "hunter2",
    }
    done = Installation(tmp_path, environment=environment).run("doctor")
    assert (done.returncode, done.stderr, done.stdout.count("PROBLEM")) == (1, "", 3)
    assert "Did you mean LOOSE_ENDS_METRICS_TOKEN?" in done.stdout and "hunter2" not in done.stdout


def test_it_creates_no_database(tmp_path):
    site = Installation(tmp_path)
    assert "There is no database in" in site.run("doctor").stdout
    assert not (site.data_dir / "postgres").exists()
