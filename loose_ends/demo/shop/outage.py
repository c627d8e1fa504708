"""The orders that arrive while payments is down. Every charge times out, and most go through all the same."""

import random
from decimal import Decimal

from loose_ends.demo.shop.orders import GATEWAY, Fault, Order

# How many of every 40 orders meet each fault.
_SHARES = {Fault.OUTAGE_CHARGED: 30, Fault.OUTAGE_LOST: 9, Fault.OUTAGE_STUCK: 1}
SIZES = (40, 400)
_FIRST_NAMES = (
    "Ana",
    "Bilal",
    "Chloe",
    "Dmitri",
    "Esi",
    "Farah",
    "Goran",
    "Hana",
    "Ivo",
    "Jun",
    "Kofi",
    "Lena",
)
_LAST_NAMES = ("Almeida", "Berg", "Costa", "Dahl", "Eze", "Fischer", "Gill", "Horvat", "Ito", "Jansen")
_GOODS = (
    ("Linen cushion", "CUSH-LIN", "39.00"),
    ("Ceramic vase", "VASE-CER", "64.50"),
    ("Ash side table", "TABLE-ASH", "149.00"),
    ("Reading lamp", "LAMP-RDG", "89.90"),
    ("Wall mirror", "MIRROR-60", "215.00"),
)


def outage_orders(size: int) -> list[tuple[Order, Fault]]:
    chance = random.Random(size)
    faults = [fault for fault, share in _SHARES.items() for _ in range(size * share // sum(_SHARES.values()))]
    chance.shuffle(faults)
    return [(_order(chance), fault) for fault in faults]


def _order(chance: random.Random) -> Order:
    first, last = chance.choice(_FIRST_NAMES), chance.choice(_LAST_NAMES)
    item, sku, price = chance.choice(_GOODS)
    return Order(
        customer=f"{first} {last}",
        email=f"{first}.{last}@example.com".lower(),
        item=item,
        sku=sku,
        total=Decimal(price),
        currency=chance.choice(("EUR", "EUR", "EUR", "GBP", "USD")),
        pays_with=f"{chance.choice(('Visa', 'Mastercard'))} {chance.randrange(1000, 10_000)}",
        provider=GATEWAY,
        message=f"One {item.lower()}, please.",
    )
