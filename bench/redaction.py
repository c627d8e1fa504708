"""Times the server's redaction of bodies at the size limit: ordinary ones, and ones built to be slow."""

import json
import random
import time
from collections.abc import Callable, Iterator
from itertools import count
from statistics import median
from typing import Any, NamedTuple

from django.conf import settings

from loose_ends_client.redaction import examining_at_most
from transactions.schemas.values import clean_json

_SIZE = 2 * 2**20
_CARD = "4242424242424242"

# `#` becomes a different number each time, so that no cache helps.
_HOSTILE_UNITS = (
    *("a=", "a:", "key=", "k# ", "key#:", "key# a# b#=", "a b key:", '"key#",', "key>", "<key#>", " --key "),
    *("pwd=a ", "pwd=# ", "pwd=[] ", "pwd:null ", '"pwd":"', '"pwd":[', '"pwd":"\\\\', "?sig=a&", "cookie:"),
    *(
        '"pwd","',
        "<pwd>a",
        "a token: a ",
        "token",
        "pwd=\x00",
        "key#=\x00",
        "\x00",
        "\ud800",
        "é",
        "\\",
        '"',
    ),
    "key \\n",
    *("bearer ", "bearer a1 ", "basic ", "basic YTpi# ", "signature=", "bot12345:", "://a:", "://a:b@"),
    *("hooks.slack.com/services/", "curl -u a:", "sk_live_", "sk_live_aaaaaa ", "eyJaaaaaaaa.", "_", "1-"),
    *("4242 ", "4242-", f"{_CARD} ", "4000000000# ", f"id {_CARD} ", "-----BEGIN PRIVATE KEY", "AWS aaa:"),
    "pwd bearer basic signature bot @ hook curl AWS _ 42424242 ",
)


def _fill(piece: Callable[[int], Any], overhead: int = 0) -> Iterator[Any]:
    room = _SIZE
    for number in count():
        made = piece(number)
        if (room := room - len(json.dumps(made)) - overhead) < 0:
            return
        yield made


def _charge(dice: random.Random) -> dict[str, Any]:
    number = dice.randrange(10**6)
    return {
        "id": f"ch_{dice.randbytes(12).hex()}",
        "amount": dice.randrange(10**5),
        "currency": "eur",
        "created": 1772442873 + number,
        "description": f"Order {number} for customer C-{dice.randrange(10**5)}",
        "status": "succeeded",
        "receipt_url": f"https://pay.example.com/receipts/{dice.randbytes(16).hex()}?locale=en",
        "card": {"brand": "visa", "last4": "4242", "exp_month": 4, "exp_year": 2030},
        "outcome": {"network_status": "approved_by_network", "message": "Payment complete."},
    }


def _ordinary_word(dice: random.Random) -> str:
    return dice.choice(["ord_{}", "SKU-{}", "order {} paid", "{}@example.com"]).format(dice.randrange(10**6))


def _bodies(piece: Callable[[int], str]) -> dict[str, Any]:
    return {
        "one text": "".join(_fill(piece, -2)),
        "short texts": list(_fill(piece, 1)),
        "field names": dict.fromkeys(_fill(lambda number: f"{number:x} {piece(number)}", 3), 0),
    }


def _hostile(unit: str) -> dict[str, Any]:
    return _bodies(lambda number: unit.replace("#", str(number)))


def _seconds(body: Any) -> float:
    began = time.process_time()
    with examining_at_most():
        clean_json(body)
    return time.process_time() - began


class Slowest(NamedTuple):
    shape: str
    unit: str
    seconds: float
    ordinary_seconds: float


def measure() -> Iterator[Slowest]:
    """Yield the slowest hostile body of each shape, beside an ordinary body of that shape."""
    settings.configure(REDACT_FIELDS=())
    dice = random.Random(1)
    ordinary = _bodies(lambda _: _ordinary_word(dice))
    ordinary["one text"] = "".join(_fill(lambda _: json.dumps(_charge(dice)), -2))
    timed = {
        unit: {shape: _seconds(body) for shape, body in _hostile(unit).items()} for unit in _HOSTILE_UNITS
    }
    for shape in ordinary:
        _, unit = max((seconds[shape], unit) for unit, seconds in timed.items())
        body = _hostile(unit)[shape]
        # Again, in turns: the slowest of many single runs is partly bad luck.
        hostile, usual = zip(*((_seconds(body), _seconds(ordinary[shape])) for _ in range(5)), strict=True)
        yield Slowest(shape, unit, median(hostile), median(usual))
