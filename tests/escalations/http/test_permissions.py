"""Every route, as every kind of caller."""

import itertools
import re

import pytest
from django.contrib.auth.models import Group
from django.db import transaction
from django.test import Client
from django.urls import URLResolver, get_resolver

from escalations.http.permissions import Permission
from escalations.models import Connection, Event, RecurringFailure, Rota, TouchedName
from reviewers.models import Reviewer, SignInPolicy
from tests.escalations.storms.storm import send
from tests.support.permits import ask
from tests.support.world import NOON, example
from transactions.models import Step

PEOPLE = ("outsider", "viewer", "reviewer", "manager", "administrator")
AGENTS = ("other_agent", "agent")

ANYONE = {"anonymous", *PEOPLE}
SIGNED_IN = set(PEOPLE)
ADMINISTRATORS = {"administrator"}
MANAGERS = {"manager", *ADMINISTRATORS}
REVIEWERS = {"reviewer", *MANAGERS}
READERS = {"viewer", *REVIEWERS}

# Who gets past the door. It is written out, so that a wrong declaration fails as well as a missing one.
ALLOWED = {
    "healthz": ANYONE,
    "livez": ANYONE,
    "readyz": ANYONE,
    "metrics": set(),  # It has a token of its own.
    "outage": SIGNED_IN,
    "accounts/login/": ANYONE,
    "accounts/logout/": ANYONE,
    "accounts/inactive/": ANYONE,
    "accounts/password/": SIGNED_IN,
    "accounts/reauthenticate/": SIGNED_IN,
    "accounts/password/reset/": ANYONE,
    "accounts/password/reset/sent/": ANYONE,
    "accounts/password/choose/<uidb36>/<key>/": ANYONE,
    "accounts/two-factor/": ANYONE,
    "accounts/two-factor/again/": SIGNED_IN,
    "accounts/two-factor/on/": SIGNED_IN,
    "accounts/two-factor/off/": SIGNED_IN,
    "accounts/two-factor/codes/": SIGNED_IN,
    "accounts/two-factor/codes/new/": SIGNED_IN,
    "accounts/oidc/": ANYONE,
    "accounts/oidc/callback/": ANYONE,
    "settings/": SIGNED_IN,
    "settings/account": SIGNED_IN,
    "settings/queues": MANAGERS | {"outsider"},
    "settings/queues/<slug>/grants": MANAGERS,
    "settings/audit": MANAGERS | {"outsider"},
    "settings/people": ADMINISTRATORS,
    "settings/people/<person_id>": ADMINISTRATORS,
    "settings/teams": ADMINISTRATORS,
    "settings/teams/<team_id>": ADMINISTRATORS,
    "settings/agents": ADMINISTRATORS,
    "settings/agents/<agent_id>": ADMINISTRATORS,
    "settings/connections": ADMINISTRATORS,
    "settings/connections/add": ADMINISTRATORS,
    "settings/connections/<connection_id>": ADMINISTRATORS,
    "settings/connections/<connection_id>/lookup": ADMINISTRATORS,
    "settings/guide": ADMINISTRATORS,
    "settings/notifications": SIGNED_IN,
    "settings/routing": ADMINISTRATORS,
    "settings/routing/rule": ADMINISTRATORS,
    "settings/queues/<slug>": MANAGERS,
    "settings/queues/<slug>/notifications": MANAGERS,
    "settings/queues/<slug>/on-call": MANAGERS,
    "": SIGNED_IN,
    "changes": SIGNED_IN,
    "suggestions": SIGNED_IN,
    "views": SIGNED_IN,
    "settings/queues/<slug>/runbooks": MANAGERS,
    "escalations/<escalation_id>/related": READERS,
    "escalations/<escalation_id>/follow": READERS,
    "escalations/<escalation_id>": READERS,
    "escalations/<escalation_id>/changes": READERS,
    "escalations/<escalation_id>/timeline": READERS,
    "escalations/<escalation_id>/steps/<step_id>": READERS,
    "escalations/<escalation_id>/whole/<kind>": READERS,
    "escalations/<escalation_id>/whole/<kind>/<record_id>": READERS,
    "escalations/<escalation_id>/decide/<kind>": REVIEWERS,
    "escalations/<escalation_id>/check": REVIEWERS,
    "escalations/<escalation_id>/steps/<step_id>/checks/<number>/withdraw": REVIEWERS,
    "escalations/<escalation_id>/claim": REVIEWERS,
    "escalations/<escalation_id>/release": REVIEWERS,
    "escalations/<escalation_id>/transfer": REVIEWERS,
    "escalations/<escalation_id>/assign": REVIEWERS,
    "escalations/<escalation_id>/hold": REVIEWERS,
    "escalations/<escalation_id>/wake": REVIEWERS,
    "escalations/<escalation_id>/patterns": MANAGERS,
    "escalations/<escalation_id>/stopped": REVIEWERS,
    "recurring": SIGNED_IN,
    "recurring/<failure_id>": READERS,
    "recurring/<failure_id>/change": REVIEWERS,
    "recurring/<failure_id>/notes": REVIEWERS,
    "handoffs": SIGNED_IN,
    "escalations/<escalation_id>/notes": REVIEWERS,
    "escalations/<escalation_id>/mentions": REVIEWERS,
    "escalations/<escalation_id>/close": REVIEWERS,
    "escalations/<escalation_id>/renew": MANAGERS,
    "escalations/<escalation_id>/sign-off": MANAGERS,
    "escalations/<escalation_id>/record": READERS,
    "review": MANAGERS | {"outsider"},
    "review/reconciliation": MANAGERS | {"outsider"},
    "reports": MANAGERS | {"outsider"},
    "reports/definitions": SIGNED_IN,
    "held-names": MANAGERS | {"outsider"},
    "held-names/<name_id>/release": MANAGERS,
    "GET api/v1/held-names": MANAGERS | {"outsider"},
    "POST api/v1/held-names/<name_id>/release": MANAGERS,
    "export": MANAGERS | {"outsider"},
    "GET api/v1/reports/summary": MANAGERS | {"outsider"},
    "GET api/v1/exports/escalations.csv": MANAGERS | {"outsider"},
    "GET api/v1/exports/escalations.jsonl": MANAGERS | {"outsider"},
    "POST api/v1/escalations/<escalation_id>/sign-off": MANAGERS,
    "escalations/<escalation_id>/erase": MANAGERS,
    "remediations/<remediation_id>/approve": REVIEWERS,
    "remediations/<remediation_id>/decline": REVIEWERS,
    "remediations/<remediation_id>/cancel": REVIEWERS,
    "groups": SIGNED_IN,
    "groups/<cause>": READERS,
    "groups/<cause>/decide/<kind>": REVIEWERS,
    "groups/<cause>/export": REVIEWERS,
    "batches/<batch_id>": READERS,
    "batches/<batch_id>/steer": REVIEWERS,
    "batches/<batch_id>/stop": REVIEWERS,
    "batches/<batch_id>/rest": REVIEWERS,
    "GET api/v1/groups": SIGNED_IN,
    "POST api/v1/batches": SIGNED_IN,
    "GET api/v1/batches/<batch_id>": READERS,
    "POST api/v1/batches/<batch_id>/approve": REVIEWERS,
    "POST api/v1/batches/<batch_id>/pause": REVIEWERS,
    "POST api/v1/batches/<batch_id>/resume": REVIEWERS,
    "POST api/v1/batches/<batch_id>/stop": REVIEWERS,
    "GET api/v1/agent": set(AGENTS),
    "GET api/v1/agent/escalations": set(AGENTS),
    "POST api/v1/escalations": set(AGENTS),
    "GET api/v1/escalations": SIGNED_IN | set(AGENTS),
    "GET api/v1/escalations/<escalation_id>": READERS | {"agent"},
    "GET api/v1/escalations/<escalation_id>/events": READERS | {"agent"},
    "POST api/v1/escalations/<escalation_id>/evidence": REVIEWERS | {"agent"},
    "POST api/v1/escalations/<escalation_id>/withdraw": {"agent"},
    "POST api/v1/escalations/<escalation_id>/withdraw-check": REVIEWERS,
    "POST api/v1/escalations/<escalation_id>/claim": REVIEWERS,
    "POST api/v1/escalations/<escalation_id>/release": REVIEWERS,
    "POST api/v1/escalations/<escalation_id>/remediations": REVIEWERS,
    "POST api/v1/escalations/<escalation_id>/close": REVIEWERS,
    "POST api/v1/escalations/<escalation_id>/notes": REVIEWERS,
    "POST api/v1/escalations/<escalation_id>/renew": MANAGERS,
    "POST api/v1/escalations/<escalation_id>/erase": MANAGERS,
    "POST api/v1/escalations/<escalation_id>/transfer": REVIEWERS,
    "POST api/v1/escalations/<escalation_id>/hold": REVIEWERS,
    "POST api/v1/escalations/<escalation_id>/wake": REVIEWERS,
    "GET api/v1/connections": ADMINISTRATORS,
    "GET api/v1/connections/<name>": ADMINISTRATORS,
    "PUT api/v1/connections/<name>": ADMINISTRATORS,
    "DELETE api/v1/connections/<name>": ADMINISTRATORS,
    "POST api/v1/connections/<name>/trials": ADMINISTRATORS,
    "GET api/v1/routing": ADMINISTRATORS,
    "PUT api/v1/routing": ADMINISTRATORS,
    "POST api/v1/escalations/<escalation_id>/patterns": MANAGERS,
    "POST api/v1/escalations/<escalation_id>/stopped": REVIEWERS,
    "PUT api/v1/transactions/<transaction_id>": set(AGENTS),
    "GET api/v1/transactions/<transaction_id>": {"agent"},
    "POST api/v1/permits": set(AGENTS),
    "POST api/v1/permits/<permit_id>/result": set(AGENTS),
    "POST api/v1/transaction-claims": set(AGENTS),
    "POST api/v1/transaction-claims/ending": set(AGENTS),
    "GET api/v1/checklists": SIGNED_IN | set(AGENTS),
    "GET api/v1/recurring": SIGNED_IN,
    "GET api/v1/recurring/<failure_id>": READERS,
    "GET api/v1/recurring/<failure_id>/history": READERS,
    "PATCH api/v1/recurring/<failure_id>": REVIEWERS,
    "POST api/v1/recurring/<failure_id>/notes": REVIEWERS,
    "GET api/v1/remediations": set(AGENTS),
    "GET api/v1/remediations/<remediation_id>": READERS | {"agent"},
    "POST api/v1/remediations/<remediation_id>/approve": REVIEWERS,
    "POST api/v1/remediations/<remediation_id>/cancel": REVIEWERS,
    "POST api/v1/remediations/<remediation_id>/start": {"agent"},
    "POST api/v1/remediations/<remediation_id>/cannot-start": {"agent"},
    "POST api/v1/remediations/<remediation_id>/result": {"agent"},
    "GET api/v1/queues/<slug>": MANAGERS,
    "PATCH api/v1/queues/<slug>": MANAGERS,
    "PUT api/v1/queues/<slug>/rotas/<rota>": MANAGERS,
    "DELETE api/v1/queues/<slug>/rotas/<rota>": MANAGERS,
}
# django-ninja's own views, which describe the API and read no record.
DESCRIBING = {"api/v1/", "api/v1/docs", "api/v1/openapi.json"}
TITLE = "Only payments may read this"


def declared(patterns=None, prefix=""):
    """Each route's name, with the permission that it declares or None."""
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        path = prefix + re.sub(r"<\w+:", "<", str(pattern.pattern))
        if isinstance(pattern, URLResolver):
            yield from declared(pattern.url_patterns, path)
        elif operations := operations_of(pattern.callback):
            for operation in operations:
                permission = getattr(next(iter(operation.auth_callbacks), None), "permission", None)
                yield from ((f"{method} {path}", permission) for method in operation.methods)
        elif path not in DESCRIBING:
            yield path, getattr(pattern.callback, "permission", None)


def operations_of(view):
    cells = [cell.cell_contents for cell in getattr(view, "__closure__", None) or ()]
    return next((cell.operations for cell in cells if hasattr(cell, "operations")), None)


def test_every_route_declares_a_permission_and_is_walked():
    routes = dict(declared())
    assert [name for name, permission in routes.items() if not isinstance(permission, Permission)] == []
    assert set(routes) == set(ALLOWED)


class Walk:
    def __init__(self, world):
        world.administrator = world.person("administrator", admin=True)
        world.manager.call("PATCH", "/queues/payments", {"second_approval": {"kinds": ["retry"]}})
        self.world = world
        self.escalation = world.agent.hand_over(example("charge-timed-out") | {"title": TITLE})
        step_id = Step.objects.get(external_id="charge").pk
        batch = send(world.colleague, "verify", [self.escalation])
        self.real = {
            "escalation_id": self.escalation["id"],
            "remediation_id": world.colleague.decide(self.escalation, "retry")["id"],
            "step_id": step_id,
            "transaction_id": self.escalation["transaction"]["id"],
            "failure_id": RecurringFailure.objects.create(
                queue=world.queue, cause_text=TITLE, owner=world.reviewer.record, created_at=NOON
            ).pk,
            "permit_id": ask(world.agent, "pay")["id"],
            "name_id": TouchedName.objects.create(
                transaction=Step.objects.get(pk=step_id).transaction, queue=world.queue, name=TITLE
            ).pk,
            "name": Connection.objects.create(name="psp", kind="http", url="http://127.0.0.1").name,
            "connection_id": Connection.objects.get().pk,
            "record_id": step_id,
            "number": 1,
            "slug": "payments",
            "rota": Rota.objects.create(
                queue=world.queue, name="primary", read_at=NOON, read_due_at=NOON
            ).name,
            "person_id": world.reviewer.record.pk,
            "team_id": Group.objects.create(name="On call").pk,
            "agent_id": world.agent.record.pk,
            "uidb36": "1",
            "key": "spent",
        }
        nothing = "01900000-0000-7000-8000-000000000000"
        self.missing = self.real | {"escalation_id": nothing, "remediation_id": nothing, "slug": "nothing"}
        self.missing |= {
            "failure_id": nothing,
            "name_id": nothing,
            "transaction_id": "nothing",
            "permit_id": nothing,
        }
        self.real |= {"batch_id": batch["id"], "cause": world.viewer.get("/groups")["items"][0]["id"]}
        self.missing |= {"batch_id": nothing, "cause": "0" * 16}

    def visit(self, name, caller, arguments, method):
        """The response, and whether the visit changed anything. It is rolled back either way."""
        kind = "verify" if "decide" in name else "step" if "record_id" in name else "memory"
        path = "/" + re.sub(
            r"<(\w+)>", lambda found: str({**arguments, "kind": kind}[found[1]]), name.split(" ")[-1]
        )
        holder = getattr(self.world, caller, None)
        with transaction.atomic():
            events = Event.objects.count()
            if " " in name:
                headers = {"Authorization": f"Bearer {holder.token}"} if holder else {}
                response = Client().generic(method, path, "{}", "application/json", headers=headers)
            else:
                response = (holder.browser() if holder else Client()).generic(method, path)
            changed = Event.objects.count() != events
            transaction.set_rollback(True)
        return response, changed


def without_tokens(response):
    return response.status_code, re.sub(rb"\w{64}", b"", response.getvalue())


@pytest.mark.parametrize("caller", ["anonymous", *PEOPLE, *AGENTS])
def test_every_route_lets_in_only_those_it_should(world, caller, settings):
    settings.METRICS_TOKEN = "a-token-for-prometheus"
    walk = Walk(world)
    is_stranger = caller in ("outsider", "other_agent")
    for name, allowed in ALLOWED.items():
        is_api = " " in name
        if caller in AGENTS and not is_api:
            continue
        answers = {
            m: walk.visit(name, caller, walk.real, m)
            for m in (name.split()[:1] if is_api else ["GET", "POST"])
        }
        assert any(response.status_code != 405 for response, _ in answers.values()), name
        for method, (response, changed) in answers.items():
            where, status = f"{method} {name}", response.status_code
            assert not (changed and (method == "GET" or caller not in allowed)), where
            if is_stranger or caller == "anonymous":
                assert TITLE.encode() not in response.getvalue(), where
            if status == 405:
                continue
            to_sign_in = response.get("Location", "").startswith("/accounts/login/?next=")
            if caller in allowed:
                assert status < 500, where
                assert status not in (401, 403, 404), where
                assert not to_sign_in, where
            elif name == "metrics":
                assert status == 401, where
            elif caller == "anonymous":
                assert status == 401 if is_api else to_sign_in, where
            elif re.search("<transaction_id>|<permit_id>", name) and caller in PEOPLE:
                # Such an id means nothing without its agent, so people get one answer whatever it is.
                assert status == 403, where
            elif (
                "<" in name
                and allowed != ADMINISTRATORS
                and (
                    is_stranger
                    or (caller == "agent" and re.search("<slug>|<failure_id>|<batch_id>|<name_id>", name))
                )
            ):
                assert status == 404, where
                assert without_tokens(response) == without_tokens(
                    walk.visit(name, caller, walk.missing, method)[0]
                ), where
            else:
                assert status == 403, where


@pytest.mark.parametrize("limit", [{"read_only": True}, {"valid_until": NOON}])
def test_a_tokens_limits_hold_on_every_route(world, limit):
    walk = Walk(world)
    world.administrator.record.tokens.update(**limit)
    for name in filter(lambda name: " " in name, ALLOWED):
        method = name.split()[0]
        response, _ = walk.visit(name, "administrator", walk.real, method)
        if "valid_until" in limit:
            assert (response.status_code, response.json()["code"]) == (401, "token_expired"), name
        elif method != "GET":
            assert (response.status_code, response.json()["code"]) == (403, "read_only_token"), name
        else:
            assert (response.status_code < 400) == ("administrator" in ALLOWED[name]), name


def test_someone_who_lacks_required_two_factor_reaches_only_its_set_up(world):
    walk, set_up = Walk(world), "/accounts/two-factor/on/"
    SignInPolicy.objects.create(requires_two_factor=True)
    browser = world.administrator.browser()
    world.administrator.browser = lambda: browser
    pages = [name for name, allowed in ALLOWED.items() if " " not in name and allowed not in (ANYONE, set())]
    reached = set()
    for name, method in itertools.product(pages, ["GET", "POST"]):
        response, _ = walk.visit(name, "administrator", walk.real, method)
        if response.status_code != 405 and response.get("Location") != set_up:
            reached.add(name)
            assert b"payments" not in response.content
    assert reached == {"accounts/two-factor/on/", "accounts/reauthenticate/"}
    assert b"payments" not in browser.get("/accounts/logout/").content
    assert browser.get("/changes", headers={"HX-Request": "true"})["HX-Redirect"] == set_up


def test_an_agents_token_opens_no_page(world):
    response = Client().get("/", headers={"Authorization": f"Bearer {world.agent.token}"})
    assert response["Location"].startswith("/accounts/login/")


def test_a_session_opens_no_api_route(world):
    assert world.manager.browser().get("/api/v1/escalations").status_code == 401


def test_a_deactivated_person_is_shut_out(world):
    browser = world.manager.browser()
    Reviewer.objects.filter(email=world.manager.email).update(is_active=False)
    world.manager.get("/escalations", 401)
    assert browser.get("/")["Location"].startswith("/accounts/login/")


def test_a_global_permission_shows_no_queue(world):
    escalation = world.agent.hand_over(example("minimal"))
    world.outsider.record.user_permissions.set(world.outsider.record.user_permissions.model.objects.all())
    world.outsider.get(f"/escalations/{escalation['id']}", 404)
    assert world.outsider.get("/escalations")["items"] == []


def test_an_outsider_finds_no_trace_in_lists_counts_or_fragments(world):
    browser = world.outsider.browser()
    escalation = Walk(world).escalation
    shown = escalation["id"].replace("-", "")
    for path in (
        "/",
        "/?view=approval",
        "/?q=1042",
        f"/changes?shown={shown}",
        "/changes?queue=payments",
        "/groups",
    ):
        page = browser.get(path).content.decode()
        assert escalation["id"] not in page, path
        assert not re.search(r'id="count-[^>]*>\s*\d|count-queue-payments|Show \d|/batches/', page), path
    assert re.search(r'id="count-queue-payments"[^>]*>1<', world.viewer.browser().get("/").content.decode())


def test_a_fragment_serves_only_its_own_escalations_records(world):
    Walk(world)
    own, step_id = world.other_agent.hand_over(example("minimal")), Step.objects.get(external_id="charge")
    ids = {"steps": step_id.pk, "whole/step": step_id.pk, "whole/attempt": step_id.attempts.get().pk}
    ids |= {"whole/check": step_id.checks.first().pk, "whole/event": Event.objects.earliest("pk").pk}
    for part, pk in ids.items():
        assert world.outsider.browser().get(f"/escalations/{own['id']}/{part}/{pk}").status_code == 404, part
