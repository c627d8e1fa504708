"""The names of batches, as pages and notifications show them."""

from escalations.domain.labels import ACTIONS
from escalations.models import Batch
from loose_ends_client.rules import Kind

VERBS = {kind: action.button for kind, action in ACTIONS.items()} | {Kind.VERIFY: "Check"}


def cases(count: int) -> str:
    return f"{count:,} case{'s' * (count != 1)}"


def name_of(batch: Batch) -> str:
    return f"{VERBS[Kind(batch.kind)]} {cases(batch.size)}"
