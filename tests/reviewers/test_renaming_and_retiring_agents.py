"""Renaming an agent breaks nothing that holds its name. Retiring one says first what it ends."""

from escalations.models import Delivery
from loose_ends.core.encryption import seal
from loose_ends_client.identity import identity_in
from loose_ends_client.journal import SQLiteJournal
from loose_ends_client.ownership import Owners, Ownership
from tests.escalations.pages.reading import Page, page_of
from tests.reviewers.visiting import act, audit, press, refusal, safe_to_retry, settings_page
from tests.support.world import Caller, handoff
from transactions.models import Agent


def path_of(world):
    return f"agents/{world.agent.record.pk}"


def rename(world, admin, name, status=302):
    return press(settings_page(admin, path_of(world)), "Save", status, name=name)


def test_rules_filters_and_the_audit_find_an_agent_by_any_of_its_names(world, admin):
    rules = {"rules": [{"name": "Theirs", "queue": "support", "match": {"agent": "Checkout"}}]}
    admin.call("PUT", "/routing", rules)
    rename(world, admin, "shop")
    rename(world, admin, "web shop")
    escalation = world.agent.hand_over(handoff())
    assert (escalation["queue"], escalation["agent"]) == ("support", "web shop")
    for name in ("checkout", "SHOP", "web shop"):
        assert len(Page.open(admin, f"/?agent={name}").texts(".row")) == 1
    assert "the agent is web shop" in settings_page(admin, "routing").text("tbody")
    assert settings_page(admin, "routing/rule?n=1").texts("label:has([name=agent][checked])") == ["web shop"]
    entries = audit(admin, "?q=agent+web+shop")
    assert entries[0].endswith("Name: changed from shop to web shop") and "Added." in entries[-1]


def test_no_other_agent_can_take_a_name_that_one_has_had(world, admin):
    world.add_agent("billing")
    assert "already an agent called billing" in rename(world, admin, "Billing", 409).text("[role=alert]")
    rename(world, admin, "shop")
    assert "used to be called checkout" in refusal(admin, "agents", "add", name="checkout")
    rename(world, admin, "checkout")
    assert world.agent.get("/agent")["name"] == "checkout"


def test_a_client_still_owns_its_journal_after_a_renaming(world, admin, tmp_path):
    before = world.agent.hand_over(handoff())
    del before["agent_original_name"]
    rename(world, admin, "shop")
    after = world.agent.hand_over(handoff())
    token = act(admin, path_of(world), "issue_token", 200).text("#token")
    assert identity_in(token) == identity_in(world.agent.token)
    # The second has the form of a token of version 0.1.0, so the client asks the server who it is.
    for number, each in enumerate((token, "le_agent_old")):
        journal = SQLiteJournal(tmp_path / f"{number}.sqlite3")
        owners = Owners(journal, "http://server", each, lambda: world.agent.get("/agent"), lambda: 0)
        assert {owners.ownership_of({"escalation": e}) for e in (before, after)} == {Ownership.OURS}


def test_retiring_says_what_will_happen_and_then_does_it(world, admin):
    Agent.objects.update(sealed_callback_url=seal("https://agent.example.com/callback"))
    before_any_work = settings_page(admin, path_of(world))
    waiting, running = safe_to_retry(world), safe_to_retry(world)
    pending = world.reviewer.decide(waiting, "retry")
    world.agent.start(world.reviewer.decide(running, "retry"))
    press(before_any_work, "Retire checkout", 409)

    page = settings_page(admin, path_of(world))
    for words in ("2 open cases stay open", "1 decision that it has not started is", "1 decision is running"):
        assert words in page.text("#retirement")
    assert "could repeat" in page.text("#retirement")
    press(page, "Retire checkout")
    world.agent.get("/agent", 401)
    assert world.reviewer.get(f"/remediations/{pending['id']}")["state"] == "cancelled"
    assert not Delivery.objects.filter(state="pending").exists()
    assert world.reviewer.read(waiting)["state"] == "open"
    assert "retired" in world.reviewer.decide(waiting, "retry", status=409)["detail"]
    assert "The agent is retired" in page_of(world.reviewer, waiting).text()
    assert "Retired." in audit(admin)[0]


def test_a_retired_agent_gets_a_token_only_once_it_is_back(world, admin):
    act(admin, path_of(world), "retire")
    assert "Bring it back" in refusal(admin, path_of(world), "issue_token")
    assert "a retired agent" in refusal(admin, "agents", "add", name="checkout")
    act(admin, "queues", "delete", queue=world.queue.pk)
    press(settings_page(admin, path_of(world)), "Bring it back")
    world.agent.get("/agent", 401)
    token = act(admin, path_of(world), "issue_token", 200).text("#token")
    assert Caller(token, None).post("/escalations", handoff(), 201)["queue"] == "triage"


def test_an_agent_that_is_brought_back_cannot_start_a_decision_again(world, admin):
    running = world.reviewer.decide(safe_to_retry(world), "retry")
    waiting = world.reviewer.decide(safe_to_retry(world), "retry")
    world.agent.start(running)
    act(admin, path_of(world), "retire")
    act(admin, path_of(world), "reinstate")
    token = act(admin, path_of(world), "issue_token", 200).text("#token")
    assert identity_in(token) == identity_in(world.agent.token)
    for decision, code in ((running, "already_started"), (waiting, "not_pending")):
        path = f"/remediations/{decision['id']}/start"
        assert Caller(token, None).post(path, {"runner": "another-runner-0123456789"}, 409)["code"] == code
