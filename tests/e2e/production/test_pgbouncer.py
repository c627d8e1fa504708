"""The whole server behind a real PgBouncer in transaction mode, with three server sessions."""

from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import psycopg
import pytest

from harness import loopback
from harness.installation import Installation
from harness.services import PgBouncer, PostgreSQL
from harness.waiting import wait_until
from tests.e2e.api.callers import add_agent, add_manager, unique
from tests.support.callback_listener import Listener, with_json
from tests.support.threads import at_once
from tests.support.world import attempt, check, example, handoff, step

pytestmark = pytest.mark.full

DIRECT = "LOOSE_ENDS_DIRECT_DATABASE_URL"
SESSION_STATE = """
    SELECT (SELECT count(*) FROM pg_prepared_statements), (SELECT count(*) FROM pg_cursors WHERE is_holdable),
        ARRAY(SELECT name FROM pg_settings WHERE source = 'session'
            AND name NOT LIKE 'transaction%'
            AND name NOT IN ('TimeZone', 'application_name', 'client_encoding'))"""


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pooled")
    with PostgreSQL(folder / "database") as postgresql:
        with postgresql.connect() as database:
            database.execute("CREATE ROLE ends LOGIN")
            # Django changes the zone with a SET, which must follow it from session to session.
            database.execute("ALTER ROLE ends SET timezone = 'Asia/Tokyo'")
        with PgBouncer(folder, postgresql, "ends").start() as pooler:
            yield SimpleNamespace(folder=folder, postgresql=postgresql, pooler=pooler)


def new_site(servers):
    """Return an installation on an empty database, which it knows only by the pooler's URL."""
    name = unique("ends").replace("-", "_")
    with servers.postgresql.connect() as database:
        database.execute(f"CREATE DATABASE {name} OWNER ends")
    environment = {
        "LOOSE_ENDS_DATABASE_URL": servers.pooler.url(name),
        "LOOSE_ENDS_CALLBACK_ALLOW": "127.0.0.1",
    }
    site = Installation(servers.folder / name, environment=environment)
    site.database, site.direct = name, {DIRECT: servers.postgresql.url("ends", name)}
    return site


@pytest.fixture(scope="module")
def site(servers):
    with new_site(servers) as site:
        migrations = at_once(2, lambda _: site.run("migrate"))
        assert [(done.returncode, done.stderr) for done in migrations] == [(0, "")] * 2
        yield site.start()
        assert "Traceback" not in site.output


@pytest.fixture(scope="module")
def agent(site):
    return add_agent(site)


@pytest.fixture(scope="module")
def manager(site):
    return add_manager(site)


def state_left_in_sessions(site):
    with ExitStack() as clients:
        url = site.environment["LOOSE_ENDS_DATABASE_URL"]
        sessions = [clients.enter_context(psycopg.connect(url)) for _ in range(3)]
        return [each.execute(SESSION_STATE).fetchone() for each in sessions]


def test_parallel_handoffs_are_each_stored_once(site, agent):
    bodies = [example("charge-timed-out") | {"key": unique("key")} for _ in range(12)]
    for number, body in enumerate(bodies):
        body["transaction"]["id"] = f"order-{number % 8}"
    answers = at_once(24, lambda number: agent.request("POST", "/escalations", bodies[number // 2]))
    assert sorted(answer.status_code for answer in answers) == [200] * 12 + [201] * 12
    listed = agent.get("/escalations")["items"]
    assert sorted(each["key"] for each in listed) == sorted(body["key"] for body in bodies)
    for each in listed:
        assert abs(datetime.now(UTC) - datetime.fromisoformat(each["created_at"])) < timedelta(hours=1)
    assert state_left_in_sessions(site) == [(0, 0, [])] * 3


def test_a_decision_reaches_the_agent(site, manager):
    with Listener() as listener:
        listener.open(
            with_json({"outcome": "succeeded", "steps": [step("charge", attempt("succeeded", -1))]})
        )
        agent = add_agent(site, "--push", "--callback-url", listener.url)
        escalation = agent.hand_over(handoff(step("charge", attempt(), check("absent"))))
        manager.decide(escalation, "retry")
        assert wait_until(lambda: agent.read(escalation)["outcome"], "the closing") == "reported"


def test_pages_reports_and_exports_are_served(site, agent, manager):
    escalation = agent.hand_over(handoff(title="Behind the pooler"))
    with loopback.session() as browser:
        url = f"{site.url}/accounts/login/"
        form = {"login": manager.printed["email"], "password": manager.printed["password"]}
        browser.post(url, form | {"csrfmiddlewaretoken": browser.get(url).cookies["csrftoken"]})
        for path in ("/", f"/escalations/{escalation['id']}"):
            assert "Behind the pooler" in browser.get(site.url + path).text
        paths = ["/reports", "/review"] * 3
        pages = at_once(6, lambda number: browser.get(site.url + paths[number], allow_redirects=False))
        assert [page.status_code for page in pages] == [200] * 6
    assert escalation["id"].encode() in manager.request("GET", "/exports/escalations.csv").content
    assert state_left_in_sessions(site) == [(0, 0, [])] * 3


def test_a_queryset_is_iterated_outside_a_transaction(site):
    code = (
        "from django.contrib.auth.models import Permission as P\n"
        "print(len(list(P.objects.iterator(chunk_size=5))) == P.objects.count() > 5)"
    )
    assert state_left_in_sessions(site) == [(0, 0, [])] * 3
    done = site.run("shell", "--verbosity=0", "-c", code)
    assert (done.stdout, done.stderr) == ("True\n", "")


def test_a_backup_needs_a_direct_url_to_the_same_database(servers, site, tmp_path):
    path = tmp_path / "backup.zip"
    for url, refusal in (
        ("", f"Set {DIRECT}"),
        (servers.pooler.url(site.database), "leads to a pooler"),
        (new_site(servers).direct[DIRECT], "the same database and user"),
        (servers.postgresql.url(database=site.database), "the same database and user"),
    ):
        done = site.run("backup", str(path), environment={DIRECT: url})
        assert done.returncode and refusal in done.stderr
        assert not path.exists()
    assert f"Set {DIRECT}" in site.run("doctor").stdout
    assert "ok       Database" in site.run("doctor", environment=site.direct).stdout
    assert site.run("backup", str(path), environment=site.direct).returncode == 0
    assert state_left_in_sessions(site) == [(0, 0, [])] * 3


def test_a_pooler_in_session_mode_needs_no_direct_url(servers, site, tmp_path):
    with PgBouncer(tmp_path, servers.postgresql, "ends", mode="session").start() as pooler:
        environment = {"LOOSE_ENDS_DATABASE_URL": pooler.url(site.database)}
        done = site.run("backup", str(tmp_path / "backup.zip"), environment=environment)
    assert done.returncode == 0, done.stderr


def test_an_installation_is_moved_and_the_move_called_off(servers, site, agent, tmp_path):
    escalation, path = agent.hand_over(handoff()), str(tmp_path / "final.zip")
    assert "in use" in site.run("backup", path, "--final", environment=site.direct).stderr
    site.stop()
    done = site.run("backup", path, "--final", environment=site.direct)
    assert done.returncode == 0, done.stderr
    assert "read-only" in site.run("migrate").stderr

    target = new_site(servers)
    assert f"Set {DIRECT}" in target.run("restore", path, "--move").stderr
    done = target.run("restore", path, "--move", environment=target.direct)
    assert done.returncode == 0, done.stderr
    with servers.postgresql.connect("ends", target.database) as database:
        assert database.execute(
            "SELECT FROM escalations_escalation WHERE id = %s", [escalation["id"]]
        ).rowcount

    assert site.run("unfreeze", environment=site.direct).returncode == 0
    site.start()
    agent.hand_over(handoff())
