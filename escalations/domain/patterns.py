"""An escalation's pattern labels: the patterns that its evidence showed, with managers' corrections."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from escalations.domain.old_wording import reworded
from escalations.models import Escalation
from loose_ends_client.rules import Pattern

# Resolving an escalation removes the signs of these two patterns, but they did occur, so their labels stay.
# The other two describe what was done, so they go only if later evidence shows that it was not.
_KEPT_AFTER_REPAIR = (Pattern.SPLIT_TRUTH, Pattern.SILENT_INCOMPLETION)
_MOST_FACTS = 5


@dataclass(frozen=True)
class Label:
    """One pattern's label on an escalation.

    `facts` is empty if the evidence never showed the pattern. `correction` has the keys `applies` and `by`.
    """

    pattern: Pattern
    in_force: bool
    facts: list[str]
    put_right: bool
    correction: Mapping[str, Any] | None


def relabel(escalation: Escalation, found: Mapping[Pattern, list[str]]) -> None:
    facts = {
        name: {**earlier, "still": False}
        for name, earlier in escalation.pattern_facts.items()
        if name in _KEPT_AFTER_REPAIR
    }
    facts |= {name.value: {"facts": shown[:_MOST_FACTS], "still": True} for name, shown in found.items()}
    if escalation.erased_at:
        # The values that showed the patterns are erased, so keep the labels as they were.
        facts = escalation.pattern_facts
    corrected = {name: each["applies"] for name, each in escalation.pattern_corrections.items()}
    escalation.pattern_facts = facts
    escalation.patterns = [name.value for name in Pattern if corrected.get(name, name in facts)]


def labels_of(escalation: Escalation) -> list[Label]:
    """Return the escalation's current labels, and those that a manager removed."""
    labels = []
    for pattern in Pattern:
        shown = escalation.pattern_facts.get(pattern, {"facts": [], "still": True})
        in_force, correction = pattern in escalation.patterns, escalation.pattern_corrections.get(pattern)
        if in_force or correction:
            facts = [reworded(fact) for fact in shown["facts"]]
            labels.append(Label(pattern, in_force, facts, not shown["still"], correction))
    return labels
