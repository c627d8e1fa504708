"""The faults that the shop can simulate, and a sample order for each."""

from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum, auto

# The one provider that Loose Ends has a connection to. The others leave the checking to you and the agent.
GATEWAY = "gateway"


class Fault(StrEnum):
    LOST_ANSWER = auto()
    LOST_REQUEST = auto()
    LAGGING_READ = auto()
    DIFFERING_RECORD = auto()
    EXPIRED_AUTHORITY = auto()
    DAMAGED_GOODS = auto()
    POWER_CUT = auto()
    OUTAGE_CHARGED = auto()
    OUTAGE_LOST = auto()
    OUTAGE_STUCK = auto()

    @classmethod
    def of_an_outage(cls) -> tuple["Fault", ...]:
        return cls.OUTAGE_CHARGED, cls.OUTAGE_LOST, cls.OUTAGE_STUCK


@dataclass(frozen=True, kw_only=True)
class Order:
    """An order as the agent sees it. The agent is not told which fault the order will meet."""

    customer: str
    email: str
    item: str
    sku: str
    quantity: int = 1
    total: Decimal
    currency: str
    pays_with: str
    provider: str = "cards"
    delivery: str = "standard"
    # How long the customer's consent to the charge lasts, from when the agent takes the order.
    consent_seconds: int = 30 * 86400
    message: str
    # If set, the order is escalated when the agent reports nothing for this long.
    silence_seconds: int | None = None
    # What the customer writes to support once the order is complete.
    complaint: str = ""


SAMPLES = {
    Fault.DAMAGED_GOODS: Order(
        customer="Ingrid Solberg",
        email="ingrid.solberg@example.com",
        item="Oak writing desk",
        sku="DESK-OAK-120",
        total=Decimal("620.00"),
        currency="EUR",
        pays_with="Visa 1881",
        message="The oak desk, please. Any weekday is fine.",
        complaint="The desk came with a deep scratch across the top. I would keep it for half the price.",
    ),
    Fault.LOST_ANSWER: Order(
        customer="Amara Okafor",
        email="amara.okafor@example.com",
        item="Standing desk, walnut",
        sku="DESK-WAL-160",
        total=Decimal("1240.00"),
        currency="EUR",
        pays_with="Visa 4242",
        delivery="same day",
        message="I start a new job tomorrow. Can the walnut desk come today?",
    ),
    Fault.LOST_REQUEST: Order(
        customer="Daniel Reyes",
        email="daniel.reyes@example.com",
        item="Task chair, graphite",
        sku="CHAIR-GRA",
        quantity=2,
        total=Decimal("858.00"),
        currency="USD",
        pays_with="Mastercard 4444",
        delivery="next day",
        message="Two of the graphite chairs for the studio, on the card you have.",
    ),
    Fault.LAGGING_READ: Order(
        customer="Priya Nair",
        email="priya.nair@example.com",
        item="Brass desk lamp",
        sku="LAMP-BRS",
        total=Decimal("189.50"),
        currency="GBP",
        pays_with="the wallet",
        provider="wallets",
        message="One brass lamp, from my wallet balance.",
    ),
    Fault.DIFFERING_RECORD: Order(
        customer="Haruto Sato",
        email="haruto.sato@example.com",
        item="Cedar bookshelf",
        sku="SHELF-CED-5",
        total=Decimal("48600"),
        currency="JPY",
        pays_with="JCB 0505",
        delivery="next day",
        message="杉の本棚を一つお願いします。",
    ),
    Fault.EXPIRED_AUTHORITY: Order(
        customer="Léa Moreau",
        email="lea.moreau@example.com",
        item="Wool rug, 200 by 300 cm",
        sku="RUG-WOL-23",
        total=Decimal("465.00"),
        currency="CHF",
        pays_with="Amex 0005",
        delivery="no rush",
        consent_seconds=4,
        message="The large wool rug. No hurry, I am away until next month.",
    ),
    Fault.POWER_CUT: Order(
        customer="Tomás Ferreira",
        email="tomas.ferreira@example.com",
        item="Walnut monitor stand",
        sku="STAND-WAL",
        total=Decimal("96.00"),
        currency="EUR",
        pays_with="Visa 3220",
        delivery="next day",
        silence_seconds=2,
        message="The monitor stand, please. It is a present, so tell me as soon as it is on its way.",
    ),
}
