"""Count escalations by outcome, by pattern and by how their remediations ended."""

from collections import Counter
from dataclasses import dataclass

from django.db.models import Count

from escalations.models.choices import STANDING_ORDER
from escalations.reports.scope import Figure, Scope
from escalations.selectors.filters import ENDINGS
from loose_ends_client.rules import Kind, Outcome, Pattern

_QUESTIONED, NOT_QUESTIONED = {"questioned": "yes"}, {"questioned": "no"}


@dataclass(frozen=True)
class Results:
    """The counts that are not zero. `remediations` is keyed by kind, then by final state.

    What a standing order decided is not under `confirm`, but under a key of its own.
    """

    outcomes: dict[str, Figure]
    patterns: dict[str, Figure]
    remediations: dict[str, dict[str, Figure]]


def results(scope: Scope) -> Results:
    """Count outcomes, patterns and endings in one grouped query, since they have few combinations."""
    outcomes, patterns, endings = Counter[str](), Counter[str](), Counter[str]()
    combinations = scope.rows.values_list("outcome", "patterns", "endings").annotate(count=Count("*"))
    for outcome, labels, ended, count in combinations:
        outcomes[outcome] += count
        patterns.update(dict.fromkeys(labels, count))
        endings.update(dict.fromkeys(ended, count))
    # A questioned closing shares its evidence with its follow-up, which is counted instead.
    questioned = Counter[str]()
    for labels, count in scope.within(_QUESTIONED).rows.values_list("patterns").annotate(count=Count("*")):
        questioned.update(dict.fromkeys(labels, count))
    patterns -= questioned
    by_kind = {
        str(kind): {
            state: scope.figure(count, {"remediation": f"{kind}:{state}"})
            for state in ENDINGS
            if (count := endings[f"{kind}:{state}"])
        }
        for kind in (*Kind, STANDING_ORDER)
    }
    return Results(
        {o.value: scope.figure(outcomes[o], {"outcome": o.value}) for o in Outcome if outcomes[o]},
        {
            p.value: scope.figure(
                patterns[p], {"pattern": p.value} | (NOT_QUESTIONED if questioned[p] else {})
            )
            for p in Pattern
            if patterns[p]
        },
        {kind: ended for kind, ended in by_kind.items() if ended},
    )
