"""The OpenAPI document: it is true of the server, and its page needs nothing from elsewhere."""

from collections import Counter
from datetime import UTC, datetime

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from escalations.api import api
from harness import loopback
from tests.e2e.api.callers import Person, add_agent, unique
from tests.support.feeds import Feed, shift
from tests.support.installation import wait_until
from tests.support.permits import ask as ask_permit
from tests.support.sizes import size
from tests.support.world import attempt, example, handoff, step

pytestmark = pytest.mark.full

EXAMPLES = size(small=2, full=50)
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
ROUTES = [
    (path, method)
    for path, methods in api.get_openapi_schema(path_prefix="/api/v1/")["paths"].items()
    for method in methods
]


@pytest.fixture(scope="module")
def session():
    with loopback.session() as direct:
        yield direct


@pytest.fixture(scope="module")
def schema(installation, session):
    return schemathesis.openapi.from_dict(session.get(f"{installation.url}/api/v1/openapi.json").json())


@pytest.fixture(scope="module")
def own(installation):
    """A queue whose settings may be changed at random, with its manager and its agent."""
    printed = installation.add("reviewer", f"{unique('fuzz')}@example.com")
    slug = installation.add("queue", unique("fuzz"), "--owner", printed["email"])["slug"]
    agent = add_agent(installation, "--queue", slug)
    agent.hand_over(example("charge-timed-out"))
    for _ in range(3):  # Enough to make a recurring failure.
        agent.hand_over(handoff())
    admin = Person(installation, installation.add("reviewer", f"{unique('admin')}@example.com", "--admin"))
    return slug, Person(installation, printed), agent, admin


@pytest.fixture(scope="module")
def feed():
    with Feed(shift("ana@example.com", since=datetime.now(UTC))).listening() as listening:
        yield listening


@pytest.mark.parametrize(("path", "method"), ROUTES)
def test_no_request_gets_a_500_and_every_answer_conforms(
    installation, session, schema, own, feed, path, method
):
    slug, manager, agent, admin = own
    operation, statuses = schema[path][method], Counter()
    description = operation.definition.raw["description"]
    callers = [
        who
        for who, words in [(agent, "the agent"), (manager, "of the queue"), (admin, "an administrator")]
        if words in description.partition("**Caller:**")[2]
    ]

    def real_ids():
        """New records each time, or the first request that closed one would shield the rest."""
        if "/connections/" in path:
            body = {"kind": "http", "url": installation.url, "queues": [slug]}
            return {"name": admin.call("PUT", f"/connections/{unique('system')}", body)["name"]}
        if "/rotas/" in path:
            manager.call("PUT", f"/queues/{slug}/rotas/primary", {"url": feed.url})
            return {"slug": slug, "rota": "primary"}
        if "_id}" not in path:
            return {"slug": slug} if "{slug}" in path else {}
        if "{transaction_id}" in path:
            agent.call("PUT", f"/transactions/{(transaction := unique('order'))}", {}, 201)
            return {"transaction_id": transaction}
        if "{permit_id}" in path:
            return {"permit_id": ask_permit(agent, transaction=unique("order"))["id"]}
        if "{name_id}" in path:
            permit = ask_permit(agent, transaction=(name := unique("order")), touches=[name])
            agent.post(f"/permits/{permit['id']}/result", {"outcome": "timeout"})
            return {"name_id": manager.get(f"/held-names?name={name}")["items"][0]["id"]}
        escalation = agent.hand_over(handoff(step("0", attempt("rejected"), input={"0": 0}, editable=["0"])))
        if "{failure_id}" in path:
            return {"failure_id": wait_until(lambda: manager.get("/recurring")["items"])[0]["id"]}
        if "{batch_id}" in path:
            batch = {"kind": "verify", "items": [{"id": escalation["id"], "revision": 1}]}
            return {"batch_id": manager.post("/batches", batch, 201)["id"]}
        if "{escalation_id}" in path:
            return {"escalation_id": escalation["id"]}
        remediation = manager.decide(escalation, "retry")
        if path.endswith("/result"):
            agent.start(remediation)
        return {"remediation_id": remediation["id"]}

    def search(mode):
        @settings(max_examples=EXAMPLES, database=None, suppress_health_check=list(HealthCheck))
        @given(operation.as_strategy(generation_mode=mode), st.sampled_from(callers))
        def ask(case, caller):
            case.path_parameters, case.headers = real_ids(), {"Authorization": f"Bearer {caller.token}"}
            if isinstance(case.body, dict) and type(case.body.get("revision")) is int:
                case.body["revision"] = 1
            if isinstance(case.body, dict) and path.endswith("/connections/{name}"):
                # Saving resolves the host, and no test may ask about one elsewhere.
                case.body["url"] = installation.url
            if isinstance(case.body, dict) and "/rotas/" in path and "url" in case.body:
                case.body["url"] = feed.url
            response = case.call(base_url=installation.url, session=session, timeout=120)
            statuses[response.status_code] += 1
            case.validate_response(response, checks=CHECKS)

        ask()

    search(GenerationMode.POSITIVE)
    if operation.body or operation.query:
        search(GenerationMode.NEGATIVE)
    assert statuses.keys() - {401, 403, 404}, statuses


def test_the_page_renders_from_local_files_alone(installation, browser):
    page, requested, errors = browser.new_page(), [], []

    def local_only(route):
        requested.append(route.request.url)
        if route.request.url.startswith(f"{installation.url}/"):
            route.continue_()
        else:
            route.abort()

    page.route("**/*", local_only)
    page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
    page.goto(f"{installation.url}/api/v1/docs")
    page.get_by_text("Hand a transaction over").click()
    page.get_by_text("paused_actions").first.wait_for()
    assert page.locator(".opblock").count() == len(ROUTES)
    assert [url for url in requested if not url.startswith(f"{installation.url}/")] == []
    assert errors == []
