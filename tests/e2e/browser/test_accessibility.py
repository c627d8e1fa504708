"""Every kind of page passes axe's accessibility rules and fits a phone, in Chromium, with sample history."""

from itertools import cycle
from pprint import pformat
from urllib.parse import urlsplit

import pytest

from loose_ends.demo.shop.orders import Fault
from tests.e2e.browser.person import Operator
from tests.loose_ends.demo.harness import Demo
from tests.support.crawling import crawl
from tests.support.sizes import size

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Demo(tmp_path_factory.mktemp("demo"), history=True).start() as running:
        yield running


def test_every_page_passes_axe_in_both_themes_and_fits_a_phone(browser, demo):
    administrator = demo.add("reviewer", "administrator@example.com", "--admin")
    person = Operator(browser, demo.url, administrator["email"], administrator["password"])
    page, findings = person.page, {}
    storm = [demo.place(Fault.OUTAGE_STUCK) for _ in range(3)]
    first = demo.escalation(f"order-{storm[0]}")
    demo.api(
        "POST", "/batches", {"kind": "verify", "items": [{"id": first["id"], "revision": first["revision"]}]}
    )

    themes = cycle(size(small=[["dark"], ["light"]], full=[["dark", "light"]]))

    def inspect(path):
        if "html" not in page.request.get(path).headers["content-type"]:
            return None
        page.goto(path)
        findings.update(person.flaws(next(themes)))
        return page.content()

    samples = [urlsplit(each["url"]).path for each in demo.escalations() if each["state"] == "open"][:3]
    demo.wait_for_history()
    kinds = dict(crawl(inspect, "/", *samples))
    page.evaluate("document.body.append(document.createElement('button'))")
    assert "button-name" in {rule for _, _, rule in person.flaws()}
    page.context.clear_cookies()
    for path in ("/accounts/login/", "/nothing-here"):
        inspect(path)
    assert "escalations/<uuid:escalation_id>/check" in kinds
    assert {"batches/<uuid:batch_id>", "groups/<slug:cause>/export"} <= set(kinds)
    assert {"reports", "escalations/<uuid:escalation_id>/sign-off", "recurring/<uuid:failure_id>"} <= set(
        kinds
    )
    assert findings == {}, pformat(findings)


def test_the_sample_history_is_older_than_the_live_cases(demo):
    live = demo.escalation(f"order-{demo.sample(Fault.LOST_ANSWER)}")
    demo.wait_for_history()
    [newest_sample] = demo.api("GET", "/escalations?sample=yes&limit=1").json()["items"]
    assert newest_sample["created_at"] < live["created_at"]
    assert newest_sample["id"] < live["id"], "Lists sort by id, so a sample's id must hold its own time."
