"""Lookups against a real WordPress and localstripe. They are in one file so that each starts once."""

from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
import requests

from tests.client.servers import forward, serving
from tests.support.providers.localstripe import running_localstripe
from tests.support.providers.wordpress import running_wordpress

from .asking import look_for_real, outcome

pytestmark = pytest.mark.full

BY_SLUG = {"record": "post", "match": {"slug": "{input.slug}"}}
BY_TITLE = {"record": "post", "match": {"title": "{input.title}"}}
BY_EMAIL = {"record": "user", "match": {"email": "{input.email}"}, "expect": {"roles": "editor"}}


@pytest.fixture(scope="module")
def wordpress():
    with running_wordpress() as site:
        yield site


@pytest.fixture(scope="module")
def localstripe(tmp_path_factory):
    with running_localstripe(tmp_path_factory.mktemp("localstripe")) as stripe:
        yield stripe


@pytest.fixture
def at_site(wordpress):
    return partial(look_for_real, "wordpress", wordpress.url, wordpress.secret)


@pytest.fixture
def post(wordpress):
    return lambda **fields: wordpress.request("POST", "/wp/v2/posts", {"title": "A post", **fields})


@pytest.mark.parametrize("status", ["draft", "pending", "private", "future", "publish"])
def test_a_post_is_found_in_any_status_and_then_in_the_trash(wordpress, at_site, post, status):
    slug = f"news-{status}"
    assert outcome(at_site(BY_SLUG, slug=slug)) == "absent"
    made = post(slug=slug, status=status, **({"date": "2099-01-01T00:00:00"} if status == "future" else {}))
    found = at_site(BY_SLUG, slug=slug)
    assert (outcome(found), found.reference, found.status) == ("present", str(made["id"]), status)
    assert found.link == f"{wordpress.url}/wp-admin/post.php?post={made['id']}&action=edit"
    wordpress.request("DELETE", f"/wp/v2/posts/{made['id']}")
    assert outcome(at_site(BY_SLUG, slug=slug)) == "undone"


def test_a_post_that_wordpress_renamed_or_that_is_backdated_is_never_absent(at_site, post):
    post(slug="twice"), post(slug="twice")
    assert at_site(BY_SLUG, slug="twice").duplicate
    assert [post(slug="taken", status="publish")["slug"] for _ in range(2)] == ["taken", "taken-2"]
    assert outcome(at_site(BY_SLUG, slug="taken")) == "unclear"
    post(slug="backdated", status="publish", date="2020-01-01T00:00:00")
    assert outcome(at_site(BY_SLUG, slug="backdated")) == "unclear"
    assert post(slug="Two Words, É", status="publish")["slug"] == "two-words-e"
    assert outcome(at_site(BY_SLUG, slug="Two Words, É")) == "value"


@pytest.mark.parametrize(
    "title", ["Q3 -results", 'Fish & "chips", twice', "a/b?c=d", "日本語", "100% <b>wool</b>"]
)
def test_a_title_is_a_value_and_never_search_syntax(at_site, post, title):
    assert outcome(at_site(BY_TITLE, title=title)) == "absent"
    post(title=title)
    assert outcome(at_site(BY_TITLE, title=title)) == "present"


def test_what_the_secret_cannot_see_is_not_absent(wordpress, at_site, post):
    post(slug="hidden", title="Hidden", meta={"unregistered": "1"})
    as_author = partial(look_for_real, "wordpress", wordpress.url, wordpress.authors_secret)
    assert "0 of its 1 records" in as_author(BY_SLUG, slug="hidden").detail
    assert outcome(as_author(BY_EMAIL, email="a@example.com")) == "denied"
    for secret in (None, "admin:wrong"):
        as_nobody = partial(look_for_real, "wordpress", wordpress.url, secret)
        assert outcome(as_nobody(BY_EMAIL, email="a@example.com")) == "denied"
        assert outcome(as_nobody(BY_SLUG, slug="hidden")) == "denied"
    by_meta = {"record": "post", "match": {"meta.unregistered": "{input.id}"}}
    assert outcome(at_site(by_meta, id="1")) == "unclear"
    orders = {"record": "order", "match": {"id": "{input.id}"}}
    without_a_shop = look_for_real("woocommerce", wordpress.url, wordpress.secret, orders, id=1)
    assert (outcome(without_a_shop), "rest_no_route" in without_a_shop.detail) == ("bad_answer", True)


def test_a_change_to_a_post(wordpress, at_site, post):
    made = post()
    publishing = {"record": "post", "match": {"id": "{input.id}"}, "changes": True}
    publishing |= {"expect": {"status": "publish"}, "before": {"status": "draft"}}
    assert outcome(at_site(publishing, id=made["id"])) == "absent"
    for status, result in ("private", "differs"), ("publish", "present"):
        wordpress.request("POST", f"/wp/v2/posts/{made['id']}", {"status": status})
        assert outcome(at_site(publishing, id=made["id"])) == result
    assert outcome(at_site(publishing, id=999_999)) == "unclear"


def test_a_post_on_a_later_page(wordpress, at_site, post):
    post(title="1 of 2")
    for _ in range(4):
        batch = [{"path": "/wp/v2/posts", "body": {"title": "x"}}] * 25
        wordpress.request("POST", "/batch/v1", {"requests": batch})
    assert [outcome(at_site(BY_TITLE, title=f"{n} of 2")) for n in (1, 2)] == ["present", "absent"]


def test_users(wordpress, at_site):
    def add(username, email, role):
        user = {"username": username, "email": email, "password": "a long password", "roles": [role]}
        return wordpress.request("POST", "/wp/v2/users", user)

    add("lookalike", "nada+1@example.com", "editor")
    assert outcome(at_site(BY_EMAIL, email="ada+1@example.com")) == "absent"
    ada = add("ada@home", "Ada+1@Example.com", "editor")
    found = at_site(BY_EMAIL, email="ada+1@example.com")
    assert (outcome(found), found.reference) == ("present", str(ada["id"]))
    assert found.fields == {"email": "Ada+1@Example.com", "roles": "editor"}
    by_name = {"record": "user", "match": {"username": "{input.name}"}}
    assert outcome(at_site(by_name, name="ada@home")) == "present"
    later = datetime.now(UTC) + timedelta(minutes=6)
    assert outcome(at_site(by_name, name="ada@home", first=later)) == "unclear"
    add("1042", "o'brien@example.com", "subscriber")
    assert outcome(at_site(by_name, name=1042)) == "present"
    assert "“subscriber”, not “editor”" in at_site(BY_EMAIL, email="o'brien@example.com").detail


def test_wordpress_as_any_json_api(wordpress, post):
    post(slug="generic", status="publish")
    definition = {"path": "/index.php", "query": {"rest_route": "/wp/v2/posts", "per_page": 5}}
    definition |= {"paging": {"style": "offset", "parameter": "offset"}, "match": {"slug": "{input.slug}"}}
    definition |= {"created": "date_gmt", "time_zone": "UTC", "statuses": {"done": ["publish"]}}
    ask = partial(look_for_real, "http", wordpress.url, "", definition)
    assert [outcome(ask(slug=slug)) for slug in ("generic", "other")] == ["present", "absent"]


def test_localstripe_charges_and_refunds(localstripe):
    ask = partial(look_for_real, "stripe", localstripe.url, localstripe.secret)
    charges = {"record": "charge", "match": {"metadata.order": "{input.order}"}, "expect": {"amount": 5000}}
    refunds = {"record": "refund", "match": {"charge": "{input.charge}"}, "expect": {"amount": 1000}}
    customer = localstripe.new_customer()

    def charge(order, customer=customer, **fields):
        fields |= {"amount": 5000, "currency": "eur", "customer": customer, "metadata[order]": order}
        return localstripe.request("POST", "charges", **fields)["id"]

    for number in range(101):  # localstripe lists the oldest first, so this puts ours on a later page.
        charge(f"other-{number}")
    assert outcome(ask(charges, order=1)) == "absent"
    made = charge(1)
    assert (ask(charges, order=1).reference, outcome(ask(refunds, charge=made))) == (made, "absent")
    localstripe.request("POST", "refunds", charge=made, amount=1000)
    assert [outcome(ask(charges, order=1)), outcome(ask(refunds, charge=made))] == ["differs", "present"]
    localstripe.request("POST", "refunds", charge=made, amount=4000)
    assert (outcome(ask(charges, order=1)), ask(refunds, charge=made).duplicate) == ("undone", True)
    with pytest.raises(requests.HTTPError, match="402"):
        charge(2, localstripe.new_customer("4000000000000341"))
    declined = ask(charges, order=2)
    assert (outcome(declined), declined.has_matched) == ("absent", True)
    charge(3, capture="false")
    assert "not captured" in ask(charges, order=3).detail
    assert outcome(look_for_real("stripe", localstripe.url, "wrong", charges, order=1)) == "denied"


def test_localstripe_payment_intents(localstripe):
    intents = {"record": "payment_intent", "match": {"metadata.order": "{input.order}"}}
    ask = partial(look_for_real, "stripe", localstripe.url, localstripe.secret, intents, order="pi")
    assert outcome(ask()) == "absent"
    customer = localstripe.new_customer()
    card = localstripe.request("GET", f"customers/{customer}")["default_source"]
    fields = {"amount": 700, "currency": "eur", "customer": customer, "metadata[order]": "pi"}
    intent = localstripe.request("POST", "payment_intents", payment_method=card, **fields)["id"]
    assert outcome(ask()) == "differs"
    localstripe.request("POST", f"payment_intents/{intent}/confirm")
    assert outcome(ask()) == "present"
    localstripe.request("POST", "refunds", payment_intent=intent)
    assert outcome(ask()) == "undone"


def test_the_account_example_with_lost_answers(example, wordpress, localstripe):
    lookups_are_down = []

    def losing_answers(url):
        def answer(request):
            if lookups_are_down and (request.command, url) == ("GET", wordpress.url):
                return 503, {}, b""
            status, headers, body = forward(request, url)
            return (status, headers, body) if request.command == "GET" or status >= 400 else None

        return serving(answer)

    def accounts():
        users = wordpress.request("GET", "/wp/v2/users", context="edit", search="member")
        customers = localstripe.request("GET", "customers")["data"]
        # Other tests leave customers with no address in the same localstripe.
        return [each["email"] for each in users], [each["email"] for each in customers if each["email"]]

    with losing_answers(wordpress.url) as site, losing_answers(localstripe.url) as billing:
        environment = {"SITE_URL": site, "SITE_SECRET": wordpress.secret}
        environment |= {"STRIPE_API_BASE": billing, "STRIPE_API_KEY": localstripe.secret}
        names, fake = example("user_account.py", **environment)
        assert names["sign_up"]("member1", "a@example.com").status == "completed"
        assert names["sign_up"]("member<2>", "b@example.com").status == "compensated"
        assert accounts() == (["a@example.com"], ["a@example.com"])

        lookups_are_down.append(True)
        assert names["sign_up"]("member3", "c@example.com").status == "escalated"
        lookups_are_down.clear()
        assert accounts() == (["a@example.com", "c@example.com"],) * 2
        fake.decide("verify")
        assert fake.decide("compensate").outcome == "compensated"
        assert accounts() == (["a@example.com"], ["a@example.com"])
