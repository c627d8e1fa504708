import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from babel.numbers import list_currencies
from django.db import migrations

from escalations.models.choices import RemediationState, Severity, State
from escalations.models.copies import NONE, normalised_name
from loose_ends_client.rules import Kind, Outcome, Pattern, Retry, VerdictReason

NOT_KEPT = "(not kept)"
# The search came first among an export's filters, which were stored as "name: value, name: value".
SEARCH = "^(list: Search, )?q: "
WORDS = {
    *(*State, *Severity, *Outcome, *Pattern, *Retry, *VerdictReason, *Kind, *RemediationState),
    *("unknown", "claim", "close", "yes", "no", "true", "false", ""),
}
Test = Callable[[str], object]


def is_our_words(value: str) -> bool:
    return {re.sub("[ -]", "_", word.strip()) for word in re.split("[,:]", value.lower())} <= WORDS


def like(pattern: str) -> Test:
    return re.compile(pattern, re.IGNORECASE).fullmatch


def tests_by_filter(apps: Any) -> dict[str, Test]:
    """Return a test of a true value for each filter. A pasted search can look like ", to: Kim Lee"."""

    @cache
    def names(model: str, column: str) -> set[str]:
        rows = apps.get_model(model)._base_manager
        return set(map(normalised_name, rows.values_list(column, flat=True).distinct()))

    def stored(model: str, column: str, *others: str) -> Test:
        return lambda value: normalised_name(value) in {*others, *names(model, column)}

    groups: Iterable[tuple[str, Test]] = (
        ("state verdict severity outcome part pattern remediation late missed closed claimed", is_our_words),
        ("ever_claimed failure unreconciled retry_unneeded needs_sign_off sample", is_our_words),
        ("from to closed_from closed_to open_on", like(r"\d{4}(?:[\d :.+TWZ-]|UTC)+(?:\[[\w/+-]+\])?")),
        ("older_than newer_than", like(r"\d+\s*(?:m|min|minutes?|h|hours?|d|days?|w|weeks?)")),
        ("min_amount max_amount", like(r"[\d\s.,'_e+-]+")),
        ("cause group", like("[0-9a-f]{16}")),
        ("queue", stored("reviewers.Queue", "slug")),
        ("agent", stored("transactions.Agent", "name")),
        ("assignee", stored("reviewers.Reviewer", "email", "nobody")),
        (
            "currency",
            stored("transactions.Transaction", "amount_currency", NONE, *map(str.lower, list_currencies())),
        ),
        ("workflow", stored("escalations.Escalation", "workflow", NONE)),
        ("system", stored("escalations.Escalation", "system", NONE)),
    )
    return {name: test for group, test in groups for name in group.split()}


def without_search(filters: str, tests: dict[str, Test]) -> str:
    title, _, rest = filters.partition("q: ")
    _, *later = re.split(f", ({'|'.join(tests)}): ", rest)
    kept = [f"{title}q: {NOT_KEPT}"]
    for name, value in zip(later[::2], later[1::2], strict=True):
        kept.append(f"{name}: {value if tests[name](value) else NOT_KEPT}")
    return ", ".join(kept)


def remove_searches(apps: Any, schema_editor: Any) -> None:
    changes, tests = apps.get_model("reviewers", "Change").objects, tests_by_filter(apps)
    exports = changes.filter(subject__startswith="export ", after__filters__isnull=False)
    schema_editor.execute("ALTER TABLE reviewers_change DISABLE TRIGGER permanent")
    for pk, after in exports.values_list("pk", "after"):
        if re.match(SEARCH, after["filters"]):
            changes.filter(pk=pk).update(after=after | {"filters": without_search(after["filters"], tests)})
    schema_editor.execute("SET CONSTRAINTS ALL IMMEDIATE")
    schema_editor.execute("ALTER TABLE reviewers_change ENABLE TRIGGER permanent")


class Migration(migrations.Migration):
    """Remove the search text that 0.1.0 stored with each export, because erasing a case cannot reach it."""

    dependencies = [("escalations", "0008_closings_in_question"), ("reviewers", "0002_special_tables")]

    operations = [migrations.RunPython(remove_searches, migrations.RunPython.noop)]
