"""A mistake in a definition is refused with its place and its cause."""

import json
import re

import pytest

from harness.processes import ROOT
from loose_ends_client.lookups import KINDS, InvalidLookup, parse_lookup, parse_url, request_headers

from .asking import CHARGE
from .json_api import bookings


@pytest.mark.parametrize(
    ("kind", "changes", "path", "words"),
    [
        ("strpe", {}, "kind", "Did you mean stripe?"),
        ("stripe", {"step": None}, "step", "required"),
        ("stripe", {"record": "charges"}, "record", "Did you mean charge?"),
        ("stripe", {"expects": {}}, "expects", "Did you mean expect?"),
        ("stripe", {"path": "/v1/charges/search"}, "path", "no such setting"),
        ("stripe", {"match": []}, "match", "JSON object"),
        ("stripe", {"match": {"description": "Order"}}, "match", "constant"),
        ("stripe", {"match": {"amount": "{input.amount}"}}, "match", "amount"),
        ("stripe", {"match": {"id": "{reference.order}"}}, "match.id", "not a placeholder"),
        ("stripe", {"match": {"id": "{input.id"}}, "match.id", "no partner"),
        ("stripe", {"match": {"id": "{{ input.id }}"}}, "match.id", "one brace"),
        ("stripe", {"match": {"id": "${input.id}"}}, "match.id", "no $"),
        ("stripe", {"match": {"metadata": {"order": "1"}}}, "match.metadata", "with dots"),
        ("stripe", {"match": {"metadata[order]": "{input.id}"}}, "match.metadata[order]", "with dots"),
        ("stripe", {"match": {"id": "{input.id}", "status": "succeeded"}}, "match.status", "would hide"),
        ("stripe", {"expect": {"amount": None}}, "expect.amount", "must be text"),
        ("stripe", {"changes": "yes"}, "changes", "true or false"),
        ("stripe", {"changes": True, "expect": {}}, "expect", "what the step changes"),
        ("stripe", {"before": {"amount": 1}}, "before", "only for"),
        ("stripe", {"changes": True, "before": {"currency": "eur"}}, "before", "same fields"),
        ("woocommerce", {"record": "refund"}, "match", "order_id"),
        ("http", {"paging": None}, "paging", "required"),
        ("http", {"paging": {"style": "cursor", "parameter": "after"}}, "paging.next", "required"),
        ("http", {"path": "https://other.test/b"}, "path", "follows the connection's address"),
        ("http", {"path": "/a/../b"}, "path", "follows"),
        ("http", {"path": "/b?all=1"}, "path", "query"),
        ("http", {"query": {"status": "paid"}}, "query.status", "would hide"),
        ("http", {"created": ...}, "created", "time of creation"),
        ("http", {"time_zone": "../Mars"}, "time_zone", "Europe/Paris"),
        ("http", {"statuses": {"done": ["a"], "failed": ["A"]}}, "statuses.failed", "another meaning"),
        ("http", {"link": "javascript:{id}"}, "link", "{id}"),
    ],
)
def test_a_mistake(kind, changes, path, words):
    definition = {**CHARGE, **(bookings("none") if kind == "http" else {}), **changes}
    with pytest.raises(InvalidLookup) as refused:
        parse_lookup(kind, {name: value for name, value in definition.items() if value is not ...})
    assert (refused.value.path, words in refused.value.problem) == (path, True)


def test_addresses_and_secrets_as_people_give_them():
    assert (
        parse_url("stripe", "")
        == parse_url("stripe", "https://api.stripe.com/v1/")
        == "https://api.stripe.com"
    )
    assert parse_url("woocommerce", " https://a.test/shop/wp-json/wc/v3/ ") == "https://a.test/shop"
    assert parse_url("http", "https://a.test/v1/") == "https://a.test/v1"
    for url in (None, "a.test", "ftp://a.test", "https://me:pw@a.test", "https://a.test/?k=1", "https://a:b"):
        with pytest.raises(InvalidLookup, match=r"^url: "):
            parse_url("http", url)
    assert request_headers("wordpress", "me: a b\n")["Authorization"] == "Basic bWU6YSBi"
    assert request_headers("http", "Bearer a") == request_headers("http", "a")
    assert request_headers("http", "X-Api-Key: a")["X-Api-Key"] == "a"
    for kind, secret in ("stripe", "pk_1"), ("stripe", ""), ("wordpress", "xyzzy"), ("http", "xyzzy\r\nA: b"):
        with pytest.raises(InvalidLookup, match=r"^secret: ") as refused:
            request_headers(kind, secret)
        assert "xyzzy" not in str(refused.value)


def test_the_docs_have_every_record_and_their_definitions_are_valid():
    page = (ROOT / "docs/lookups.md").read_text()
    assert all(f"| `{kind}` | `{each.name}` |" in page for kind in KINDS for each in KINDS[kind].records)
    examples = [json.loads(each) for each in re.findall(r"```json\n(.*?)```", page, re.DOTALL)]
    kinds = ["stripe", "woocommerce", "http"]
    assert all(parse_lookup(kind, each) for kind, each in zip(kinds, examples, strict=True))
