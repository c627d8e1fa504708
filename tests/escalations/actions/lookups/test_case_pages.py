"""What the pages of a case and of a group say of a connection's looks."""

from django.utils import timezone

from tests.escalations.pages.reading import Page, page_of
from tests.support.connections import charge_step
from tests.support.jargon import jargon_in, readable_text
from tests.support.world import attempt


def read(person, case, part=""):
    page = page_of(person, case, part)
    assert not jargon_in(readable_text(str(page.html)))
    return page


def test_a_handoff_is_answered_on_its_page_and_in_its_record(connected, world):
    charge, case = connected.stripe.add(order=7), connected.hand_over(7)
    waiting = read(world.viewer, case)
    assert "has not looked yet. It is looking now." in waiting.text("#lookups")
    connected.look()
    page = read(world.viewer, case)
    assert page.text("#lookups .badge") == "Found"
    assert "The stripe connection looked at" in page.text("#lookups")
    assert page.html.select_one("#lookups a")["href"].endswith(charge["id"])
    assert "by the stripe connection" in page.text("#evidence")
    assert "Checked by the stripe connection: found" in read(world.viewer, case, "/record").text()


def test_each_kind_of_no_answer_says_why_and_when_it_looks_next(connected, world):
    def says(case):
        page = read(world.reviewer, case)
        assert "looks next at" in page.text("#lookups")
        assert page.html.select_one("#action-retry").has_attr("disabled")
        assert not page.texts("#lookups .good, #evidence .records .good")
        return page.text("#lookups .badge"), page.text("#lookups")

    unproven = connected.hand_over(1, remediations=["retry"])
    connected.look()
    badge, text = says(unproven)
    assert badge == "Not found, which does not count yet"
    assert "has never found a record" in text
    assert not read(world.reviewer, unproven).html.select("#lookups a")
    assert read(connected.admin, unproven).texts("#lookups a") == ["Check its settings"]

    connected.stripe.add(order=2, status="pending")
    pending = connected.hand_over(2, remediations=["retry"])
    early = connected.hand_over(3, charge_step(attempt(seconds_ago=0)), remediations=["retry"])
    connected.look(30)
    assert says(pending)[0] == "No final answer"
    assert "pending" in says(pending)[1]
    assert "found a record, but no final answer" in read(world.reviewer, pending).text("#explanation")
    assert says(early)[0] == "Not found so far"

    connected.stripe.faults = [500] * 5
    failing = connected.hand_over(4, remediations=["retry"])
    connected.look(30)
    badge, text = says(failing)
    assert badge == "Could not tell"
    assert "has been failing since" in text


def test_look_again_needs_no_agent(connected, world):
    connected.stripe.faults = [404]
    case = connected.hand_over(7, remediations=["retry"])
    connected.look()
    world.wait(3600, sweeping=False)
    page = read(world.reviewer, case)
    assert "The agent may not pick up" in page.text("#verdict")
    assert page.text("#action-verify b") == "Look again"
    dialog = read(world.reviewer, case, "/decide/verify")
    assert "The agent may not pick" not in dialog.text("form.preview")
    connected.stripe.add(order=7, at=timezone.now())
    dialog.submit()
    connected.look()
    assert read(world.reviewer, case).text("#lookups .badge") == "Found"


def test_a_group_counts_and_names_only_the_cases_that_its_reader_may_see(connected, world):
    connected.save(queues=["payments", "support"])
    connected.stripe.add(order=7)
    ours = [connected.hand_over(number) for number in (7, 8, 9)]
    theirs = connected.hand_over(
        7, agent=world.other_agent, key="secret-key", transaction={"id": "secret-order"}
    )
    connected.look()
    [group] = world.reviewer.get("/groups")["items"]
    page = Page.open(world.reviewer, f"/groups/{group['id']}")
    assert "The stripe connection has looked for 3 of these" in page.text("#lookups")
    assert page.text("#check-all") == "Look again"
    assert not jargon_in(readable_text(str(page.html)))
    shared = read(world.reviewer, ours[0])
    assert "another step matches the same record" in shared.text("#lookups")
    for html in map(str, (page.html, shared.html, read(world.reviewer, ours[0], "/record").html)):
        assert "secret-" not in html
        assert theirs["id"] not in html
