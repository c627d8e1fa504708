"""Pages, dialogs, refusals and mail use the reader's words, and never the API's."""

import pytest

from escalations.domain import labels
from escalations.models import choices
from escalations.notifications.sending import notify
from loose_ends_client import rules
from loose_ends_client.rules import Kind
from tests.escalations.pages.reading import Page, page_of
from tests.escalations.storms.storm import charges, send
from tests.support.crawling import crawl
from tests.support.jargon import jargon_in, readable_text
from tests.support.world import ago, attempt, check, handoff, step

EMAIL = {"id": "email", "name": "Send the receipt", "irreversible": True, "destination": "lee@example.com"}
SETTLED_BY_HAND = {"revision": 1, "reason": "Asked the bank."}


def order(world, *records, transaction=None, reason="unknown_outcome", **fields):
    charge = step("charge", *records, name="Charge the card", system="cards", compensation="Refund", **fields)
    details = {
        "workflow": "checkout",
        "amount": {"value": "150.30", "currency": "EUR"},
        "expectations": [{"id": "one", "description": "One charge", "expected": 1, "step": "charge"}],
    }
    body = handoff(
        charge,
        transaction=details | (transaction or {}),
        reason=reason,
        failed_step="charge",
        paused_actions=[EMAIL],
        remediations=list(Kind),
    )
    return world.agent.hand_over(body)


def failed_with_500(world):
    protection = {"key": "k", "expires_at": ago(-80000), "replays_errors": True}
    return order(world, attempt("error", error="HTTP 500"), check("absent"), idempotency=protection)


def open_cases(world):
    """One for each verdict."""
    return [
        order(world, attempt(seconds_ago=5), check("absent"), check("inconclusive", 1), commit_point=True),
        order(world, attempt(), check("absent", method="search"), reason="retries_exhausted"),
        order(world, attempt(), check("present")),
        order(world, attempt(), check("absent"), input={"cents": 100}, editable=["cents"]),
        order(world, attempt("succeeded"), check("differs"), reason="reconciliation_failed"),
        order(world, attempt("succeeded"), attempt("succeeded", 500), check("undone")),
        order(world, attempt(), idempotency={"key": "k", "expires_at": ago(-3000)}),
        order(
            world, attempt("rejected"), transaction={"authority": {"expires_at": ago(5)}}, reason="rejected"
        ),
        order(world, attempt("rejected"), check("present")),
        order(world, reason="approval_required"),
        failed_with_500(world),
    ]


def worked_cases(world):
    """Cases that have been through each kind of decision and each way of ending."""
    agent, reviewer, cases = world.agent, world.reviewer, []

    def new(result):
        cases.append(order(world, attempt(), check(result)))
        return cases[-1]

    for kind, found, outcome in (
        ("verify", "inconclusive", "succeeded"),
        ("retry", "absent", "unknown"),
        ("confirm", "present", "succeeded"),
        ("skip", "absent", "failed"),
        ("compensate", "differs", "succeeded"),
        ("reject", "absent", "succeeded"),
        ("abort", "inconclusive", "succeeded"),
    ):
        agent.carry_out(reviewer.decide(new(found), kind, reason="Agreed."), outcome)
    reviewer.post(f"/remediations/{reviewer.decide(new('present'), 'confirm')['id']}/cancel", {})
    reviewer.do(new("inconclusive"), "hold", until=ago(-3600), reason="Asked the bank.")
    reviewer.do(new("inconclusive"), "close", outcome="unknown", **SETTLED_BY_HAND)
    reviewer.do(new("inconclusive"), "close", outcome="attested", **SETTLED_BY_HAND)
    agent.add_evidence(cases[-1], step("charge", check("differs")))
    agent.call("PUT", "/transactions/quiet", {"due_at": ago(-1), "steps": [step("charge")]}, 201)
    send(reviewer, "retry", charges(world, 6, "absent")[:2])
    world.manager.call("PATCH", "/queues/payments", {"second_approval": {"kinds": ["approve"]}})
    reviewer.decide(new("present"), "confirm")
    proposal = reviewer.decide(new("absent"), "retry")
    world.colleague.post(f"/remediations/{proposal['id']}/approve")
    return cases


def test_no_page_dialog_or_mail_uses_the_apis_terms(world, settings, mailoutbox):
    settings.EMAIL_ENABLED = True
    administrator = world.person("administrator", admin=True)
    world.manager.call("PATCH", "/queues/payments", {"chain": [world.colleague.email]})
    waiting, worked = open_cases(world), worked_cases(world)
    world.wait(2)
    browser, found = administrator.browser(), {}

    def fetch(path):
        response = browser.get(path.replace("seen=", "ignored="), follow=True)
        if "html" not in response["Content-Type"] or "/whole/" in path:
            return None
        html = response.getvalue().decode()
        for each in jargon_in(readable_text(html)):
            found.setdefault(each, path)
        return html

    every = [each["id"] for each in world.agent.get("/escalations?limit=100")["items"]]
    starts = ["/", "/nothing-here", *(f"/escalations/{each}" for each in every)]
    starts += [f"/escalations/{each['id']}/record" for each in worked]
    dialogs = ["check", "close", *(f"decide/{kind}" for kind in Kind)]
    starts += [f"/escalations/{each['id']}/{part}" for each in waiting[:5] for part in dialogs]
    assert len(dict(crawl(fetch, *starts, attributes=("href", "formaction", "hx-get")))) > 40

    # Let decisions expire, deadlines pass and duplicate protection run out.
    for _ in range(3):
        notify()
        world.wait(3 * 86400)
    notify()
    for each in (waiting[6], *worked[-2:]):
        fetch(f"/escalations/{each['id']}")
    assert len({message.subject for message in mailoutbox}) > 5
    for message in mailoutbox:
        found |= dict.fromkeys(jargon_in(f"{message.subject}\n{message.body}"), "mail")
    assert not found, "\n".join(f"{each} ({where})" for each, where in sorted(found.items()))


@pytest.mark.parametrize("kind", Kind)
def test_a_refusal_names_a_decision_in_words(world, kind):
    case = order(world, attempt(), check("present" if kind in ("confirm", "compensate") else "absent"))
    decision = world.reviewer.decide(case, kind, reason="Agreed.")
    refusals = [world.colleague.post(f"/remediations/{decision['id']}/approve", status=409)]
    if kind != Kind.VERIFY:
        refusals.append(world.reviewer.decide(case, "abort", 409, reason="Agreed."))
        refusals.append(world.reviewer.do(case, "hold", 409, until=ago(-60), reason="Wait."))
    for refusal in refusals:
        assert labels.decision(kind) in refusal["detail"].lower()
        assert not jargon_in(refusal["detail"])


@pytest.mark.parametrize(
    "text",
    [
        "Approved the approve",
        "A approve is already under way",
        "Closed as partly_compensated",
        "Any write, from",
        "EUR 150.30 in 3",
        "Nothing was written",
    ],
)
def test_the_search_for_jargon_finds_it(text):
    assert jargon_in(readable_text(f"<p><bdi>{text}</bdi></p>"))
    assert not jargon_in(readable_text(f'<p title="{text}">Fine <code>{text}</code></p>'))


@pytest.mark.parametrize(
    ("table", "values"),
    {
        "attempt": rules.AttemptOutcome,
        "check": rules.CheckResult,
        "decision_state": choices.RemediationState,
        "kind": [*Kind, choices.STANDING_ORDER],
        "method": rules.CheckMethod,
        "outcome": rules.Outcome,
        "pattern": rules.Pattern,
        "reason": choices.Reason,
        "state": choices.State,
        "step": rules.StepState,
        "verdict": rules.VerdictReason,
    }.items(),
)
def test_every_value_has_a_label_in_plain_words(table, values):
    assert set(labels.TABLES[table]) == set(values)
    assert not jargon_in("\n".join(map(str, labels.TABLES[table].values())))


def test_a_green_tick_never_stands_beside_something_that_did_not_happen(world):
    for records in ([attempt(), check("absent")], [attempt("rejected")], [attempt("not_sent")]):
        page = page_of(world.reviewer, order(world, *records))
        assert "did not happen" in page.text("#verdict")
        assert page.texts("#verdict.good, #verdict .good, .row .good, .step-list .good") == []


def test_a_row_and_a_mail_warn_where_the_verdict_would_claim_too_much(world, settings, mailoutbox):
    settings.EMAIL_ENABLED = True
    failed_with_500(world)
    order(world, attempt("rejected"), check("present"))
    badges = Page.open(world.reviewer, "/").texts(".row .badge")
    assert sorted(badges) == ["Left a record", "May still happen"]
    notify()
    assert "Take care: it has not happened, but still may." in mailoutbox[0].body
    assert "Do not retry: it failed, but left a record." in mailoutbox[0].body


def test_a_mail_about_a_closed_case_gives_no_advice_to_retry(world, settings, mailoutbox):
    settings.EMAIL_ENABLED = True
    case = order(world, attempt(), check("absent"))
    world.agent.carry_out(world.reviewer.decide(case, "abort", reason="Agreed."))
    world.reviewer.do(case, "notes", text=f"@{world.colleague.email} for your records")
    notify()
    [body] = [each.body for each in mailoutbox if "mentioned" in each.subject]
    assert "Closed: stopped." in body
    assert "retry" not in body


def test_an_error_page_says_what_to_do_in_plain_words(world):
    page = page_of(world.reviewer, order(world, attempt()), "/claim", 405)
    assert page.text("h1") == "That did not work"
    assert page.text("#failure").startswith("Go back and use the button")
    assert Page.open(world.reviewer, "/nothing-here", 404).text("h1") == "Page not found"
