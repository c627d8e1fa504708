"""One deployment, used and then taken down one process at a time. The tests run in this order."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from harness.loopback import listens
from harness.services import Redis
from loose_ends_client import exact_json
from tests.e2e.api.callers import Answer, unique
from tests.e2e.browser.person import Operator
from tests.e2e.production.deployment import Deployment
from tests.support import world
from tests.support.callback_listener import Listener
from tests.support.installation import wait_until
from tests.support.world import attempt, check, handoff, step

pytestmark = pytest.mark.full


class ThroughNginx:
    def __init__(self, site, printed):
        self.site, self.printed, self.token = site, printed, printed["token"]

    def request(self, method, path, body=None):
        data = body if isinstance(body, bytes | None) else exact_json.dumps(body)
        self.last = Answer(self.site.request(method, f"/api/v1{path}", self.token, data=data))
        return self.last


class Agent(ThroughNginx, world.Agent):
    pass


class Person(ThroughNginx, world.Person):
    pass


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Redis(tmp_path_factory.mktemp("redis"), password="hunter2-of-the-broker").start() as redis:
        yield redis.url


@pytest.fixture(scope="module")
def site(tmp_path_factory, broker):
    with Deployment(tmp_path_factory.mktemp("deployment"), broker) as deployment:
        deployment.start()
        yield deployment


@pytest.fixture(scope="module")
def listener():
    with Listener() as listening:
        yield listening.open()


@pytest.fixture(scope="module")
def agent(site, listener):
    return Agent(site, site.commands.add("agent", unique("agent"), "--callback-url", listener.url))


@pytest.fixture(scope="module")
def manager(site):
    return Person(site, site.commands.add("reviewer", "mia@example.com", "--grant", "triage:manager"))


def safe_to_retry(**fields):
    return handoff(step("charge", attempt(), check("absent")), **fields)


def delivered(agent, escalation):
    return [event for event in agent.events(escalation) if event["kind"] == "callback_delivered"]


def test_django_and_the_doctor_find_nothing_wrong(site):
    checked = site.commands.run("check", "--deploy", "--fail-level", "WARNING")
    assert checked.returncode == 0, checked.stderr
    wait_until(lambda: site.metric("sweep_age_seconds") < 30, "a sweep")
    examined = site.commands.run("doctor")
    assert examined.returncode == 0, examined.stdout
    assert {"ok       Broker", "ok       Address"} <= set(examined.stdout.splitlines())


def test_each_decision_is_called_back_once_and_one_id_follows_it(site, agent, manager, listener):
    decided = {}
    for escalation in [agent.hand_over(safe_to_retry()) for _ in range(6)]:
        remediation = manager.decide(escalation, "retry")
        decided[remediation["id"]] = manager.last["X-Request-ID"]
        wait_until(lambda: delivered(agent, escalation), "the callback")  # noqa: B023
    told = [call.verify(agent.printed["signing_secret"])["data"]["id"] for call in listener.calls]
    assert told == list(decided)
    assert all(identity in site.output("access") for identity in decided.values())
    for part in ("web", "worker"):
        assert set(decided.values()) & {line.get("request_id") for line in site.log(part)}
    assert len({line["pid"] for line in site.log("web") if line.get("method") == "POST"}) == 2


def test_a_person_follows_a_link_and_acts_with_secure_cookies(site, agent, manager, browser):
    escalation = agent.hand_over(safe_to_retry(title="Through the proxy"))
    assert escalation["url"].startswith(f"{site.url}/escalations/")
    details = manager.printed["email"], manager.printed["password"]
    person = Operator(browser, site.url, *details, ignore_https_errors=True)
    headers = person.page.goto(escalation["url"]).headers
    person.page.get_by_role("button", name="Claim", exact=True).click()
    expect(person.page.get_by_role("button", name="Release", exact=True)).to_be_visible()
    cookies = {cookie["name"]: cookie for cookie in person.page.context.cookies()}
    assert (
        cookies["sessionid"]["secure"] and cookies["sessionid"]["httpOnly"] and cookies["csrftoken"]["secure"]
    )
    assert "max-age=31536000" in headers["strict-transport-security"]
    assert person.errors == []


def test_a_form_from_another_origin_is_refused(site):
    with site.session() as session:
        url = f"{site.url}/accounts/login/"
        form = {"csrfmiddlewaretoken": session.get(url).cookies["csrftoken"]}
        origins = {site.url: 200, site.url.replace("https", "http"): 403, "https://elsewhere.test": 403}
        assert {o: session.post(url, form, headers={"Origin": o}).status_code for o in origins} == origins


def test_a_no_referrer_policy_is_named_as_the_cause_of_a_refused_form(site, manager, browser):
    page = browser.new_context(ignore_https_errors=True).new_page()
    page.context.add_cookies([{"name": "referrer_policy", "value": "no-referrer", "url": site.url}])
    assert "no-referrer" in page.goto(f"{site.url}/accounts/login/").header_values("Referrer-Policy")
    page.get_by_label("Email").fill(manager.printed["email"])
    page.get_by_label("Password").fill(manager.printed["password"])
    page.get_by_role("button", name="Sign in", exact=True).click()
    expect(page.locator("#failure")).to_contain_text("Origin: null")
    page.context.close()


def test_past_the_proxy_a_page_leads_to_https_and_a_probe_is_answered(site):
    with site.session() as session:
        direct = f"http://127.0.0.1:{site.web_ports[0]}"
        assert session.get(f"{direct}/?q=1", allow_redirects=False).headers["Location"] == f"{site.url}/?q=1"
        assert session.get(f"{direct}/readyz", allow_redirects=False).status_code == 200


def test_the_limit_on_a_body_is_ours_and_not_nginxs(agent):
    padding = b" " * (2 * 2**20 - 1000)
    agent.hand_over(b'{"key": "large", "title": "Large"}' + padding)
    agent.hand_over(b'{"key": "too-large", "title": "Large"}' + padding + b" " * 2000, status=413)


def test_web_answers_the_request_in_hand_on_sigterm_and_the_other_takes_over(site, agent):
    leaving, port = site.processes["web"][0], site.web_ports[0]
    with site.connect() as database, ThreadPoolExecutor(1) as thread, site.session() as session:
        with database.transaction():
            database.execute("LOCK transactions_transaction IN SHARE MODE")
            answer = thread.submit(
                session.post,
                f"http://127.0.0.1:{port}/api/v1/escalations",
                json=safe_to_retry(),
                headers={"Authorization": f"Bearer {agent.token}"},
            )
            blocked = "SELECT FROM pg_locks WHERE NOT granted AND mode = 'RowExclusiveLock'"
            wait_until(lambda: database.execute(blocked).rowcount, "the request to be in hand")
            leaving.process.terminate()
            wait_until(lambda: not listens(port), "it to stop listening")
        assert answer.result().status_code == 201
    assert leaving.wait() == 0
    for _ in range(3):
        agent.hand_over(safe_to_retry())
    assert site.count("web") == 1


def test_one_scheduler_is_enough(site):
    leaving = site.processes["scheduler"][0]
    assert leaving.stop() == 0
    left = time.monotonic()
    assert site.count("scheduler") == 1
    wait_until(lambda: time.monotonic() - left - 2 > site.metric("sweep_age_seconds"), "a later sweep")


def test_a_worker_records_the_callback_in_hand_on_sigterm(site, agent, manager, listener):
    def slowly(call):
        for worker in site.processes["worker"]:
            worker.process.terminate()
        time.sleep(3)
        return 204

    listener.answers.append(slowly)
    escalation = agent.hand_over(safe_to_retry())
    manager.decide(escalation, "retry")
    assert [worker.wait() for worker in site.processes["worker"]] == [0, 0]
    assert len(delivered(agent, escalation)) == 1
    assert site.request("GET", "/readyz").status_code == 200
    assert "No worker is running" in site.commands.run("doctor").stdout


def test_the_logs_hold_no_secret_and_no_trace(site, agent, manager):
    site.request("GET", "/accounts/password/choose/1-hunter2/key/?q=hunter2")
    wait_until(lambda: "/password/choose/" in site.output("access"), "nginx's log")
    secrets = [agent.token, agent.printed["signing_secret"], manager.token, manager.printed["password"]]
    assert [secret for secret in ["hunter2", "Traceback", *secrets] if secret in site.output()] == []
