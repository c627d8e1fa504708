"""Seeded searches for an `absent` although the step's record was there throughout the look."""

import json
from collections import Counter
from dataclasses import replace
from datetime import timedelta
from random import Random
from zoneinfo import ZoneInfo

import pytest

from loose_ends_client.lookups import Answer
from tests.support.providers.stripe import Stripe
from tests.support.providers.woocommerce import WooCommerce
from tests.support.sizes import size

from .asking import CHARGE, NOW, look, outcome, question
from .json_api import PAGINGS, Bookings, bookings

SEEDS = range(size(small=150, full=3000))
FAULTS = [500, 429, 404, 301, TimeoutError(), Answer(200, {}, b""), Answer(200, {}, b"{}")]
JUNK = [None, 0, -1, 1.5, 10**30, True, "", "x", "\ud800", "2026-13-01T00:00", [], [[]], [1], {}, {"id": {}}]


def at_stripe(random, clock):
    stripe = Stripe(clock)

    def add(order="other", age=0):
        status = random.choice(["succeeded", "pending"])
        return stripe.add(order=order, at=clock() - timedelta(seconds=age), status=status)

    # Stripe never deletes a charge.
    return "stripe", stripe, CHARGE, add, []


def at_woocommerce(random, clock):
    shop = WooCommerce(clock)
    shop.zone = ZoneInfo(random.choice(["America/Los_Angeles", "UTC", "Pacific/Auckland"]))

    def add(order="other", age=0):
        status = random.choice(["processing"] * 20 + ["pending", "on-hold", "trash", "cancelled"])
        return shop.add_order(meta={"ref": order}, at=clock() - timedelta(seconds=age), status=status)

    definition = {"record": "order", "match": {"meta_data.ref": "{references.order}"}}
    return "woocommerce", shop, definition, add, shop.orders


def at_any_api(random, clock):
    style = random.choice(list(PAGINGS))
    api = Bookings(style, size=random.choice([40, 99]), newest_first=random.random() < 0.7)
    api.now = clock

    def add(order="other", age=0):
        return api.add(order, made=(clock() - timedelta(seconds=age)).isoformat())

    return "http", api, bookings(PAGINGS[style]), add, api.records


def run(world, seed):
    """Return whether the step wrote, and what its lookup found while the provider changed and failed."""
    random = Random(seed)
    skew = timedelta(seconds=random.choice([0, 0, 200, -200, -4000, -90_000]))
    kind, provider, definition, add, deletable = world(random, lambda: NOW + skew)
    age, wrote, ours = random.choice([10, 1500, 90_000]), random.random() < 0.6, None
    # Put ours near the edge of a page, where a deletion can make it slip by.
    newer = random.choice([0, 40, 80, 99, 100, 200]) + random.randint(0, 2)
    for _ in range(random.choice([0, 40, 99, 130])):
        add(age=age + random.randint(290, 900))
    if wrote:
        ours = add(random.choice(["ab-1042", "AB-1042", " ab-1042"]), age + random.randint(0, 290))
    for _ in range(newer):
        add(age=random.randint(0, age))

    def change():
        for _ in range(random.choice([0, 0, 1, 3])):
            if random.random() < 0.5:
                add()
            elif others := [each for each in deletable if each is not ours]:
                deletable.remove(random.choice(others))

    provider.before_get = change if random.random() < 0.6 else lambda: None
    provider.faults = [random.choice(FAULTS) if random.random() < 0.04 else None for _ in range(20)]
    asked = question("ab-1042", first=NOW - timedelta(seconds=age))
    return wrote, look(kind, provider, definition, asked, max_pages=random.choice([2, 50, 50, 50]))


@pytest.mark.parametrize("world", [at_stripe, at_woocommerce, at_any_api])
def test_under_changes_faults_and_wrong_clocks(world):
    seen = Counter()
    for seed in SEEDS:
        wrote, found = run(world, seed)
        assert found.result != "absent" if wrote else found.result in ("absent", "inconclusive"), seed
        seen[found.result] += 1
    assert min(seen["absent"], seen["inconclusive"], seen["present"]) > len(SEEDS) / 50


def spoil(value, random):
    """Replace one part of a JSON value with junk."""
    if not (isinstance(value, dict | list) and value) or random.random() < 0.1:
        return random.choice(JUNK)
    key = random.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = spoil(value[key], random)
    return value


@pytest.mark.parametrize("world", [at_stripe, at_woocommerce, at_any_api])
def test_no_answer_makes_a_lookup_raise_or_keep_text_that_cannot_be_stored(world):
    for seed in SEEDS:
        random = Random(seed)
        kind, provider, definition, add, _ = world(random, lambda: NOW)
        add("1042")

        def get(url, get=provider.get, random=random):
            answer = get(url)
            return replace(answer, body=json.dumps(spoil(json.loads(answer.body), random)).encode())

        provider.get = get
        found = look(kind, provider, definition)
        assert outcome(found) and f"{found.detail}{found.reference}{found.link}{found.status}".encode(), seed
