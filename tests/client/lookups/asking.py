"""Short ways to define a lookup and ask it about a step."""

from datetime import UTC, datetime, timedelta

from harness.loopback import send
from loose_ends_client.lookups import Answer, Question, Reader, parse_lookup, request_headers

NOW = datetime(2026, 11, 1, 9, 20, tzinfo=UTC)  # Just after the clocks go back in Los Angeles.
URL = "https://provider.test"
CHARGE = {
    "step": "charge",
    "record": "charge",
    "match": {"metadata.order": "{references.order}"},
    "expect": {"amount": "{input.amount}"},
}


def ago(**time):
    return NOW - timedelta(**time)


def question(order="1042", first=NOW - timedelta(minutes=3), earliest=None, **input):
    return Question({"references": {"order": order}, "input": {"amount": 5000, **input}}, first, earliest)


def reader(kind, provider, **options):
    return Reader(kind, URL, provider.get, **{"now": lambda: NOW, **options})


def look(kind, provider, definition, asked=None, **options):
    lookup = parse_lookup(kind, {"step": "step", **definition})
    return reader(kind, provider, **options).look(lookup, asked or question())


def look_for_real(kind, url, secret, definition, *, first=None, **input):
    def get(url):
        response = send("GET", url, headers=secret and request_headers(kind, secret))
        return Answer(response.status_code, response.headers, response.content)

    lookup = parse_lookup(kind, {"step": "step", **definition})
    return Reader(kind, url, get).look(lookup, Question({"input": input}, first or datetime.now(UTC)))


def outcome(finding):
    """Return the result, or the cause if that is inconclusive."""
    assert (finding.result == "inconclusive") == (finding.cause is not None)
    return str(finding.cause or finding.result)
