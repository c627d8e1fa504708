"""Generates the orders: each one's agent, what goes wrong at the shop, and whether reviewers want it."""

from dataclasses import dataclass
from enum import StrEnum, auto
from random import Random
from typing import TypeVar

T = TypeVar("T")

SETTLE_SECONDS = 1
SECOND_APPROVAL_FROM_CENTS = 85_000


class Agent(StrEnum):
    CALLED = auto()  # Uses the guard, and gets callbacks.
    POLLING = auto()  # Uses the guard, and polls.
    TWINS = auto()  # Two replicas that share nothing and both get every callback.
    PUSHED = auto()  # Runs every instruction that is pushed to it.

    @property
    def is_guarded(self) -> bool:
        return self in (Agent.CALLED, Agent.POLLING)


class Mishap(StrEnum):
    """What happens to the order's payment."""

    NONE = auto()
    ANSWER_LOST = auto()
    REQUEST_LOST = auto()
    LANDS_LATE = auto()
    WRONG_AMOUNT = auto()
    DECLINED = auto()
    NEEDS_APPROVAL = auto()


@dataclass(frozen=True)
class Order:
    key: str
    agent: str
    cents: int
    mishap: str
    is_wanted: bool  # Otherwise a reviewer undoes, rejects or aborts it.
    records_progress: bool

    @property
    def amount(self) -> str:
        return f"{self.cents / 100:.2f}"

    @property
    def effects(self) -> dict[str, int]:
        """The ledger entries expected once the order is complete."""
        if Agent(self.agent).is_guarded:
            return {"reserve": 1, "pay": self.cents, "receipt": 1}
        return {"pay": self.cents}


_AGENTS = {Agent.CALLED: 3, Agent.POLLING: 2, Agent.TWINS: 2, Agent.PUSHED: 2}
_IN_DOUBT = {Mishap.ANSWER_LOST: 3, Mishap.REQUEST_LOST: 4, Mishap.LANDS_LATE: 1, Mishap.WRONG_AMOUNT: 1}
_GUARDED = _IN_DOUBT | {Mishap.NONE: 1, Mishap.DECLINED: 1, Mishap.NEEDS_APPROVAL: 2}


def plan_orders(count: int, seed: int, *, only: Agent | None = None) -> list[Order]:
    random = Random(seed)
    agents = _deal({only: 1} if only else _AGENTS, count, random)
    mishaps = {
        agent: _deal(_GUARDED if agent.is_guarded else _IN_DOUBT, agents.count(agent), random)
        for agent in Agent
    }
    orders = []
    for number, agent in enumerate(agents, start=1):
        mishap = mishaps[agent].pop()
        is_wanted = mishap == Mishap.NONE or (mishap != Mishap.DECLINED and random.random() < 0.85)
        cents = random.randrange(100, 100_000)
        # The server learns of an order that the guard finishes by itself only from progress records.
        records_progress = mishap in (Mishap.NONE, Mishap.DECLINED) or random.random() < 0.25
        orders.append(Order(f"order-{number}", agent, cents, mishap, is_wanted, records_progress))
    return orders


def _deal(shares: dict[T, int], count: int, random: Random) -> list[T]:
    """Draw `count` values in shuffled rounds, so that even a short run has its share of each."""
    deck = [card for card, share in shares.items() for _ in range(share)]
    dealt: list[T] = []
    while len(dealt) < count:
        dealt += random.sample(deck, len(deck))
    return dealt[:count]
