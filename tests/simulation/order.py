"""What a seed decides before anything happens: the order's steps, and which troubles this history has."""

from dataclasses import dataclass, replace

from tests.properties.order import weighted

ID = "order-7"
AMOUNT = 9000
LARGE_NOTE = "Please leave it with the neighbour. " * 61_000
# Each history has only some of these, but has those often. With all at once, few would get far.
TROUBLES = {
    "crashes": 0.35,
    "outages": 0.25,
    "stalls": 0.15,
    "wrong clocks": 0.35,
    "stepping clocks": 0.25,
    "restores": 0.35,
    "failing checks": 0.2,
    "edits": 0.5,
    "mistaken checks": 0.25,
    "outside changes": 0.15,
    "disobedience": 0.5,
    "corrections": 0.35,
    "progress records": 0.15,
    "a shared journal": 0.08,
}
PERMIT_TROUBLES = {
    "crashes": 0.5,
    "outages": 0.4,
    "stalls": 0.6,
    "wrong clocks": 0.2,
    "restores": 0.25,
    "edits": 0.5,
    "mistaken checks": 0.2,
    "other work": 0.4,
    "erasure": 0.3,
}
CHECKS = {"plain": 8, "lagging": 2, "blind": 3, "search": 2, None: 4}


@dataclass(frozen=True)
class Step:
    """What the agent declares of a step. The provider keeps to it, and no more than that."""

    id: str
    settle_seconds: int = 5
    key_seconds: int | None = None
    replays_errors: bool = False
    check: str | None = None
    lag_seconds: int = 0
    has_undo: bool = False
    undo_has_check: bool = False
    # Once it is undone, its record still reads as present, as a refunded charge does.
    outlives_undo: bool = False
    needs_approval: bool = False
    has_expectation: bool = False

    @property
    def check_decides(self):
        return self.check in ("plain", "lagging", "blind")


@dataclass(frozen=True)
class Order:
    steps: dict[str, Step]
    troubles: frozenset[str]
    is_guarded: bool
    # The step whose input is larger than a request may be.
    large_step: str | None
    uses_permits: bool = False

    def step(self, step_id):
        """The step itself, or the one that it undoes."""
        return self.steps[step_id.removesuffix(":undo")]


def draw_order(dice, *, uses_permits=False):
    is_guarded = dice.random() < 0.6 and not uses_permits
    names = dice.choice([["charge"], ["charge"], ["reserve", "charge"], ["reserve", "charge"]])
    names += dice.choice([[], [], ["refund"], ["refund", "apology"]])
    shares = PERMIT_TROUBLES if uses_permits else TROUBLES
    troubles = frozenset(name for name, share in shares.items() if dice.random() < share)
    steps = {name: _draw_step(dice, name, is_guarded) for name in names}
    if uses_permits:
        steps = {name: replace(step, has_expectation=False) for name, step in steps.items()}
    large_step = dice.choice(names) if is_guarded and dice.random() < 0.002 else None
    return Order(steps, troubles, is_guarded, large_step, uses_permits)


def _draw_step(dice, name, is_guarded):
    check, key_seconds = weighted(dice, CHECKS), dice.choice([None, None, 400, 86400, 86400])
    has_undo = name != "apology" and dice.random() < 0.85
    return Step(
        id=name,
        settle_seconds=dice.choice([2, 2, 10, 10, 30, 120]),
        key_seconds=key_seconds,
        replays_errors=bool(key_seconds) and dice.random() < 0.5,
        check=check,
        lag_seconds=dice.choice([3, 20]) if check == "lagging" else 0,
        has_undo=has_undo,
        # A check that stops finding a record would be taken for proof of its undo.
        undo_has_check=has_undo and (check == "blind" or dice.random() < 0.6),
        # After a restore, only the guard's journal remembers an undo that such a record does not show.
        outlives_undo=is_guarded and dice.random() < 0.5,
        needs_approval=name == "refund" or (name == "apology" and dice.random() < 0.5),
        has_expectation=name != "apology" and dice.random() < 0.6,
    )
