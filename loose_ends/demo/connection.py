"""The demo's connection to the shop's card gateway."""

from django.conf import settings

from escalations.actions.settings.connections import save_connection
from escalations.schemas.connections import ConnectionSettings
from loose_ends.demo.accounts import ADMINISTRATOR, PAYMENTS
from loose_ends.demo.shop.orders import GATEWAY
from reviewers.models import Reviewer
from transactions.schemas.parsing import read


def connect_gateway(shop_url: str) -> None:
    """Save the connection afresh, because the shop has another port at each start."""
    charge = {
        "step": "charge",
        "record": "charge",
        "match": {"order": "{references.order}"},
        "expect": {"amount": "{input.amount}", "currency": "{input.currency}"},
        "path": "/charges",
        "records": "data",
        "paging": {"style": "last_id", "parameter": "starting_after", "more": "has_more"},
        "created": "created",
        "statuses": {
            "done": ["succeeded"],
            "pending": ["pending"],
            "undone": ["refunded"],
            "partial": ["partly_refunded"],
        },
        "link": f"{settings.BASE_URL}/demo/?charge={{id}}",
    }
    body = {"kind": "http", "url": f"{shop_url}/gateway", "queues": [PAYMENTS], "lookups": [charge]}
    administrator = Reviewer.objects.get(email=ADMINISTRATOR)
    save_connection(GATEWAY, read(ConnectionSettings, body), actor=administrator)
