"""The page that checks a group's unknown steps against a provider's export.

The file holds other people's payments, so it is never stored. It is signed and sent back in a hidden field.
"""

from collections import Counter
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from django import forms
from django.contrib import messages
from django.core import signing
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from escalations.actions.batches.provider_checks import record_matches
from escalations.domain.situation import Situation, load_situations
from escalations.http.page_decorator import Visit, kinds, page
from escalations.http.permissions import REVIEWER
from escalations.models import Escalation
from escalations.models.batch_choices import Part
from escalations.pages.forms import PageForm, TextField
from escalations.pages.inbox.filter_words import PART_LABELS
from escalations.pages.storms.charts import slices
from escalations.pages.storms.export_form import ExportForm, zone_names
from escalations.pages.storms.scope import Scope, as_many_as_fit
from escalations.selectors.access import RELATED
from escalations.storms.duplicates import find_duplicates
from escalations.storms.provider_export.column_mapping import ColumnMapping
from escalations.storms.provider_export.findings import Match
from escalations.storms.provider_export.layouts import SHOPIFY
from escalations.storms.provider_export.matching import match
from escalations.storms.provider_export.payments import Payment
from escalations.storms.provider_export.statuses import RowType, Status, sounds_failed
from escalations.storms.provider_export.table import MOST_BYTES, MOST_ROWS, Table, decode, read_table
from escalations.storms.provider_export.timing import all_covered_from, covered_from
from loose_ends.core.refusals import Invalid
from loose_ends_client.rules import CheckResult
from transactions.schemas.parsing import digest
from transactions.schemas.values import clean_text

# The signed file and the list of matches must fit within the limit on a request's size.
_LARGEST_SIGNED = 1_800_000
_SALT = "provider export"
_MOST_SHOWN = 50
_KNOWN_AT_EACH_END = 50
_LARGEST_KNOWN = 2**18
_RESULTS = {
    CheckResult.PRESENT: PART_LABELS[Part.CONFIRM],
    CheckResult.ABSENT: PART_LABELS[Part.RETRY],
    CheckResult.DIFFERS: PART_LABELS[Part.DIFFERS],
    CheckResult.UNDONE: PART_LABELS[Part.UNDONE],
    CheckResult.INCONCLUSIVE: PART_LABELS[Part.UNKNOWN],
}
_STATUSES = {
    Status.DONE: "Done: it went through",
    Status.FAILED: "Failed for good",
    Status.PENDING: "Not final, or not sure",
    Status.UNDONE: "Refunded or reversed",
}
_TYPES = {
    RowType.WRITE: "The step itself: a charge, say",
    RowType.UNDO: "Its undoing, such as a refund",
    RowType.OTHER: "Something else, such as a fee",
}
_COLUMNS = {
    "status": "Status",
    "type": "Type of row",
    "date": "Date",
    "id": "Provider's id",
    "amount": "Amount",
    "refunded": "Refunded amount",
    "currency": "Currency",
}


class UploadForm(PageForm):
    """A new file, or the signed copy of one that was uploaded earlier."""

    file = forms.FileField(required=False, allow_empty_file=True, widget=forms.FileInput)
    export = TextField()


@page("GET POST", REVIEWER)
def check_against_export(request: Visit, cause: str) -> HttpResponse:
    scope = Scope.of(request, cause)
    situations, has_more = _unknowns(request, scope)
    context: dict[str, Any] = {
        "scope": scope,
        "count": len(situations),
        "has_more": has_more,
        "most_rows": MOST_ROWS,
        "typed": request.POST,
        "covered_from": all_covered_from(situations),
        "undated": sum(covered_from(each) is None for each in situations),
        "zone": timezone.get_current_timezone_name().replace("_", " "),
    }
    status = HTTPStatus.OK
    try:
        if request.method == "POST" and situations:
            name, carried, table = _export(request)
            form = ExportForm(request.POST, table, situations)
            context |= {"name": name, "carried": carried, "form": form, **_choices(form)}
            if form.is_submitted:
                mapping = form.mapping()
                duplicates = find_duplicates(situations, scope.rows)
                matches = match(
                    table, mapping, situations, known=_known(scope, mapping), duplicates=duplicates
                )
                if form.value("record") and _record(request, form, name, mapping, matches):
                    return redirect(scope.url)
                context |= _preview(form, mapping, matches)
    except Invalid as refusal:
        context["refusal"], status = refusal, HTTPStatus.UNPROCESSABLE_ENTITY
    return render(request, "storms/export.html", context, status=status)


def _unknowns(request: Visit, scope: Scope) -> tuple[list[Situation], bool]:
    rows = scope.members(Part.UNKNOWN).filter(queue__in=list(kinds(request)))
    revisions, has_more = as_many_as_fit(rows)
    return _load(rows.filter(pk__in=revisions)), has_more


def _known(scope: Scope, mapping: ColumnMapping) -> list[Situation]:
    """Load the period's first and last steps known to have happened. A truncated export lacks one end."""
    if mapping.complete_from is None:
        return []
    happened = scope.rows.filter(
        verdict_reason__in=Part.CONFIRM.verdict_reasons,
        created_at__range=(mapping.complete_from, mapping.exported_at),
        transaction__size__lte=_LARGEST_KNOWN,
    )
    first, last = (happened.order_by(order).values("pk")[:_KNOWN_AT_EACH_END] for order in ("pk", "-pk"))
    return _load(Escalation.objects.filter(pk__in=first.union(last)))


def _load(rows: QuerySet[Escalation]) -> list[Situation]:
    loaded = rows.select_related(*RELATED).defer("resume", "terms", "state_snapshot")
    return load_situations(list(loaded.order_by("pk")))


def _export(request: Visit) -> tuple[str, str, Table]:
    """Return the export's name, signed form and table, from a new upload or from the hidden field."""
    too_large = Invalid("file", "The limit is 2 MiB. Export fewer columns, or only the outage's period.")
    form = UploadForm(request.POST, request.FILES)
    if upload := form.value("file"):
        if (upload.size or 0) > MOST_BYTES:
            raise too_large
        name, text = clean_text(upload.name or "")[:100], decode(upload.read())
        carried = signing.dumps([name, text], salt=_SALT, compress=True)
        if len(carried) > _LARGEST_SIGNED:
            raise Invalid("file", "This file holds too much. Export fewer columns.")
        return name, carried, read_table(text)
    if int(request.META.get("CONTENT_LENGTH") or 0) > MOST_BYTES:
        # Django has dropped the file unread.
        raise too_large
    try:
        name, text = signing.loads(form.value("export"), salt=_SALT)
    except signing.BadSignature:
        raise Invalid("file", "Choose a CSV or .xlsx file.") from None
    return name, form.value("export"), read_table(text)


def _choices(form: ExportForm) -> dict[str, Any]:
    first = form.table.rows[0] if form.table.rows else None
    return {
        "options": [
            (index, name, first[index] if first else "") for index, name in enumerate(form.table.columns)
        ],
        "pickers": [(name, label, form.columns[name]) for name, label in _COLUMNS.items()],
        "zone_names": zone_names(),
        "status_meanings": _STATUSES.items(),
        "type_meanings": _TYPES.items(),
    }


def _token(found: Match, mapping: ColumnMapping) -> str:
    """Return a digest that identifies a match exactly as the preview showed it."""
    escalation = found.situation.escalation
    shown = [str(escalation.pk), escalation.revision, found.result, found.why, mapping.exported_at]
    return digest(shown)[:20]


def _record(
    request: Visit, form: ExportForm, name: str, mapping: ColumnMapping, matches: Sequence[Match]
) -> bool:
    """Record the matches that the preview showed. Return False if the form has changed since the preview."""
    if form.value("reading") != digest(repr(mapping)):
        return False
    shown = set(form.value("shown").split())
    seen = [
        each for each in matches if each.result != CheckResult.INCONCLUSIVE and _token(each, mapping) in shown
    ]
    recorded = record_matches(seen, f"“{name}”", mapping.exported_at, actor=request.user)
    changed = f" {len(shown) - recorded:,} changed meanwhile, and got none." if recorded < len(shown) else ""
    messages.success(request, f"Recorded {recorded:,} check{'s' * (recorded != 1)} from the export.{changed}")
    return True


def _warnings(form: ExportForm, mapping: ColumnMapping, matches: Sequence[Match]) -> list[str]:
    absent = [each for each in matches if each.result == CheckResult.ABSENT]
    finds_any = any(each.result == CheckResult.PRESENT for each in matches)
    warnings = []
    if form.value("record"):
        warnings.append("You changed the form after the preview, so nothing was recorded. Read it again.")
    if off := sum(each.is_off_by_unit for each in matches):
        warnings.append(
            f"{off:,} differ by exactly the factor between cents and whole units. Check the unit."
        )
    for status, meaning in mapping.statuses.items():
        is_known = sounds_failed(status) or (form.layout and form.layout.status_of(status) == Status.FAILED)
        if meaning == Status.FAILED and not is_known:
            warnings.append(
                f"You count “{status[:60]}” as failed. Make sure that it never means that money moved."
            )
    if unclear := sum(each.has_unclear_date for each in matches):
        warnings.append(f"An unclear date keeps {unclear:,} unknown. Say above how its dates read.")
    if mapping.status is None and finds_any:
        warnings.append(
            "With no status column, every row counts as done. Make sure that it lists no failures."
        )
    if mapping.date_format is None and finds_any:
        warnings.append(
            "With no date column, an earlier payment with the same reference would count as this one."
        )
    if mapping.amount is None and finds_any:
        warnings.append("With no amount column, a wrong amount or a lone refund would count as done.")
    if absent and form.layout == SHOPIFY:
        warnings.append(
            "Shopify exports orders by their creation date. Make sure that none of these is an older order."
        )
    if absent and not form.matched_rows:
        warnings.append("Not one row matches. Make sure that this is the right account, period and column.")
    if absent and len(form.table.rows) % 100 == 0:
        warnings.append(
            f"It has exactly {len(form.table.rows):,} rows. Make sure that it is not one page of more."
        )
    if absent and (blank := sum(not row[mapping.reference] for row in form.rows)):
        warnings.append(f"It has no reference in {blank:,} of its rows. Make sure that none is one of these.")
    if any(
        each.situation.now >= mapping.exported_at + each.situation.conditions.absent_lasts for each in absent
    ):
        warnings.append("This export is too old to make a retry safe. Take a new one.")
    return warnings


def _unmatched(mapping: ColumnMapping, matches: Sequence[Match]) -> list[dict[str, Any]]:
    """List the unmatched payments that keep steps unknown, with the number of steps each could belong to."""
    payments: dict[int, Payment] = {each.row.line: each for found in matches for each in found.unmatched}
    counts = Counter(each.row.line for found in matches for each in found.unmatched)
    money = [column for column in (mapping.currency, mapping.amount) if column is not None]
    return [
        {
            "payment": each,
            "amount": " ".join(each.row[column] for column in money).upper(),
            "count": counts[line],
        }
        for line, each in sorted(payments.items())
    ]


def _preview(form: ExportForm, mapping: ColumnMapping, matches: Sequence[Match]) -> dict[str, Any]:
    by_result = {result: [each for each in matches if each.result == result] for result in _RESULTS}
    conclusive = [each for each in matches if each.result != CheckResult.INCONCLUSIVE]
    unmatched = _unmatched(mapping, matches)
    return {
        "strays": unmatched[:_MOST_SHOWN],
        "has_more_strays": len(unmatched) >= _MOST_SHOWN,
        "results": [
            (_RESULTS[result], len(found), found[:_MOST_SHOWN])
            for result, found in by_result.items()
            if found
        ],
        "split": slices((_RESULTS[result].tone, len(found)) for result, found in by_result.items()),
        "shown": " ".join(_token(each, mapping) for each in conclusive),
        "reading": digest(repr(mapping)),
        "to_record": len(conclusive),
        "warnings": _warnings(form, mapping, matches),
    }
