"""Which failures of real HTTP libraries may have written."""

import json
import threading

import httpx
import pytest
import requests
import stripe

from loose_ends_client import Budget
from tests.client.servers import serving
from tests.support.installation import free_port


@pytest.fixture(scope="module")
def provider():
    finished = threading.Event()

    def answer(request):
        what = request.path.split("/")[1]
        if what == "slow":
            finished.wait()
        if not what.isdigit():
            return None
        headers = {"Location": "/404", "Content-Type": "application/json"} | (
            {"Retry-After": "Fri, 31 Dec 2100 23:59:59 GMT"} if "later" in request.path else {}
        )
        kind = "idempotency_error" if "reused" in request.path else "api_error"
        return int(what), headers, json.dumps({"error": {"type": kind, "message": "No"}}).encode()

    with serving(answer) as url:
        yield url
        finished.set()


@pytest.fixture
def attempts_of(client, fake):
    def run(action, tries=1, **options):
        @client.transaction("t")
        def write(tx):
            tx.budget, tx.compensates = Budget(tries=tries), False
            tx.step("write", lambda _: action(), **options)

        write()
        return fake.handoffs[0]["transaction"]["steps"][0]["attempts"]

    return run


async def post_async(url, timeout):
    async with httpx.AsyncClient(timeout=timeout, follow_redirects=True) as session:
        (await session.post(url)).raise_for_status()


def post_stripe(url, timeout=30, retries=0):
    http = stripe.RequestsClient(timeout=timeout)
    api = stripe.StripeClient(
        "key", base_addresses={"api": url}, http_client=http, max_network_retries=retries
    )
    return api.v1.charges.create({"amount": 1})


LIBRARIES = {
    "requests returning": lambda url, timeout: requests.post(url, timeout=timeout),
    "requests raising": lambda url, timeout: requests.post(url, timeout=timeout).raise_for_status(),
    "httpx returning": lambda url, timeout: httpx.post(url, timeout=timeout, follow_redirects=True),
    "httpx async raising": post_async,
    "stripe": post_stripe,
}


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    ("what", "outcome"),
    [
        ("closed port", "not_sent"),
        ("402", "rejected"),
        ("409", "error"),
        ("500", "error"),
        ("504", "timeout"),
        ("slow", "timeout"),
        ("hang-up", "unknown"),
    ],
)
def test_outcomes(provider, attempts_of, library, what, outcome):
    url = f"http://127.0.0.1:{free_port()}" if what == "closed port" else f"{provider}/{what}"
    [attempt] = attempts_of(lambda: LIBRARIES[library](url, (30, 0.2) if what == "slow" else 30))
    assert (attempt["outcome"], attempt.get("status_code")) == (
        outcome,
        int(what) if what.isdigit() else None,
    )


@pytest.mark.parametrize(
    "action",
    [
        lambda url: requests.post(f"{url}/303", timeout=30),
        lambda url: httpx.get(f"{url}/404").raise_for_status(),
        lambda url: requests.get(f"http://127.0.0.1:{free_port()}", timeout=30),
        lambda url: post_stripe(f"http://127.0.0.1:{free_port()}", retries=1),
        lambda url: post_stripe(f"{url}/429"),
        lambda url: post_stripe(f"{url}/400/reused"),
        lambda url: {}["a bug after the write"],
    ],
    ids=["redirected", "read", "read not sent", "stripe retried", "stripe 429", "stripe key reused", "other"],
)
def test_a_failure_that_could_follow_a_write_may_have_written(provider, attempts_of, action):
    assert [attempt["outcome"] for attempt in attempts_of(lambda: action(provider), tries=3)] == ["unknown"]


@pytest.mark.parametrize(("path", "tries"), [("429", 3), ("429/later", 1), ("402", 1)])
def test_only_a_passing_refusal_is_tried_again(provider, attempts_of, path, tries):
    attempts = attempts_of(lambda: requests.post(f"{provider}/{path}", timeout=30), tries=3)
    assert [attempt["outcome"] for attempt in attempts] == ["rejected"] * tries
    assert attempts[0]["response"]["error"]["message"] == "No"


def test_a_check_that_returns_a_response_settles_nothing(provider, attempts_of):
    attempts = attempts_of(
        lambda: 1 / 0, tries=3, check=lambda _: requests.get(f"{provider}/503", timeout=30)
    )
    assert len(attempts) == 1
