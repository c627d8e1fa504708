"""Match an export's rows to each escalation's failed step, giving a check result or a reason for doubt."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from django.utils import timezone

from escalations.domain.situation import Situation
from escalations.storms.provider_export.amount_due import amount_due, could_be_any_amount
from escalations.storms.provider_export.amounts import could_be
from escalations.storms.provider_export.column_mapping import ColumnMapping
from escalations.storms.provider_export.competing_steps import MOST_SHARING, Competitor, Competitors
from escalations.storms.provider_export.findings import Match, from_payments, lines, unknown
from escalations.storms.provider_export.known_transactions import KnownTransactions
from escalations.storms.provider_export.layouts import SHOPIFY, STRIPE
from escalations.storms.provider_export.payments import Payment, read_payments
from escalations.storms.provider_export.references import Index, comparable, references_of
from escalations.storms.provider_export.statuses import RowType, Status, require_possible
from escalations.storms.provider_export.table import Table
from escalations.storms.provider_export.timing import (
    covered_from,
    doubt_about_date,
    expected_from,
    first_write,
    is_too_early,
    landed_by,
)
from escalations.storms.provider_export.unmatched_rows import UnmatchedRows, amount_of
from loose_ends_client.rules import CheckMethod, CheckResult
from loose_ends_client.rules.phrases import quoted

_PAYS_OUT = re.compile(r"refund|pay.?out|revers|transfer|void|cancel", re.IGNORECASE)


def match(
    table: Table,
    mapping: ColumnMapping,
    situations: Sequence[Situation],
    *,
    known: Sequence[Situation] = (),
    duplicates: Container[int] = (),
) -> list[Match]:
    """Return one match for each situation.

    `known` are other situations whose step is known to have happened, which are used to test that the export
    is complete and correctly mapped. `duplicates` holds transaction ids from `find_duplicates`.
    """
    for status, meaning in mapping.statuses.items():
        require_possible(status, meaning)
    matcher = _Matcher(table, mapping, situations, known, duplicates)
    return [replace(matcher.match(each), reference=matcher.shown_reference(each)) for each in situations]


def pays_out(situation: Situation) -> bool:
    """Return whether the failed step seems to be a refund or payout, which a list of charges omits."""
    step, amount = situation.failed.step, situation.transaction.amount_value
    return bool(step.undoes or _PAYS_OUT.search(f"{step.id} {step.name}") or (amount and amount < 0))


@dataclass
class _Matcher:
    table: Table
    mapping: ColumnMapping
    situations: Sequence[Situation]
    known: Sequence[Situation]
    duplicates: Container[int]

    def __post_init__(self) -> None:
        self.index = Index(self.table, self.mapping.reference, self.mapping.amount)
        self.payments = read_payments(self.table, self.mapping)
        self.by_reference: dict[str, list[Payment]] = defaultdict(list)
        for payment in self.payments:
            self.by_reference[comparable(payment.reference)].append(payment)
        self.ids = {each for payment in self.payments for each in payment.ids}
        ours = [(self.references_of(each), each.transaction.pk) for each in self.situations]
        owners = {(comparable(each), transaction) for references, transaction in ours for each in references}
        self.owners = Counter(reference for reference, _ in owners)
        charged = (each.reference for each in self.payments if each.may_have_charged)
        self.transactions = KnownTransactions(
            self.mapping.match_by, [*self.owners, *charged], self.situations
        )
        self.lookalikes = self.index.lookalikes([*self.transactions.by_reference, *self.owners])
        sharing = (self.transactions.sharing(references) for references, _ in ours)
        self.competitors = Competitors(
            {pk for _, pk in ours}.union(*(each for each in sharing if len(each) <= MOST_SHARING))
        )

    def references_of(self, situation: Situation) -> list[str]:
        return references_of(situation).get(self.mapping.match_by, [])

    def shown_reference(self, situation: Situation) -> str:
        """Return the reference that the step was paid under, or else its first reference."""
        references = self.references_of(situation)
        paid = (each for each in references if any(row.may_have_charged for row in self._rows([each])))
        return next(paid, references[0] if references else "")

    def _rows(self, references: Iterable[str]) -> list[Payment]:
        distinct = dict.fromkeys(map(comparable, references))
        return [payment for each in distinct for payment in self.by_reference.get(each, [])]

    def match(self, situation: Situation) -> Match:
        references, transaction = self.references_of(situation), situation.transaction
        if not references:
            return unknown(situation, "The agent gave no such reference.")
        if self.mapping.layout and self.mapping.type is None and pays_out(situation):
            return unknown(situation, "This export lists charges, and the step seems to pay money out.")
        sharing = self.transactions.sharing(references)
        is_duplicate = transaction.pk in self.duplicates and not {*references}.isdisjoint(
            transaction.references.values()
        )
        is_shared = any(self.owners[comparable(each)] > 1 for each in references)
        if is_duplicate or is_shared or len(sharing) > MOST_SHARING:
            return unknown(
                situation, "Several transactions share this reference, so a row could be any of them."
            )
        found = self._from_rows(situation, references, self.competitors.of(situation, sharing))
        doubt = _doubt_about_timing(found, self.mapping.exported_at)
        return unknown(situation, doubt) if doubt else found

    def _from_rows(self, situation: Situation, references: list[str], competitors: list[Competitor]) -> Match:
        rows = self._rows(references)
        live = [each for each in rows if each.kind != RowType.OTHER and each.status != Status.FAILED]
        taken = {
            each.row.line: competitor for each in live for competitor in competitors if competitor.owns(each)
        }
        theirs = [each for each in live if each.row.line in taken]
        early = [each for each in live if each.row.line not in taken and is_too_early(each, situation)]
        ours = [each for each in live if each.row.line not in taken and not is_too_early(each, situation)]
        lookalikes = (self.lookalikes.get(comparable(each.reference)) for each in ours)
        if lookalike := next(filter(None, lookalikes), None):
            return unknown(
                situation,
                f"A spreadsheet would also save “{lookalike[:60]}” like this, so {lines(ours)} could be its.",
            )
        for payment in ours:
            follows_a_charge = payment.kind == RowType.UNDO and any(each.may_have_charged for each in ours)
            if not follows_a_charge and (doubt := doubt_about_date(payment, situation)):
                return replace(
                    unknown(situation, doubt), has_unclear_date=bool(payment.when and payment.when.unclear)
                )
            if competitor := next(
                (each for each in competitors if self._could_own(each, payment, situation)), None
            ):
                return unknown(
                    situation, f"Line {payment.row.line} could belong to {_describe(competitor, situation)}."
                )
        by_amount = bool(ours and early) and not could_be_any_amount(situation)
        if alike := [each for each in early if not (by_amount and _has_other_amount(each, situation))]:
            return unknown(
                situation,
                f"A payment on {lines(alike)} is dated over 5 minutes before the first attempt.",
            )
        if ours:
            siblings = [
                each for each in theirs if taken[each.row.line].transaction == situation.transaction.pk
            ]
            return from_payments(situation, ours, others=[*theirs, *early], siblings=siblings)
        for payment in theirs:
            if not self._cannot_be_ours(payment, taken[payment.row.line], situation):
                owner = _describe(taken[payment.row.line], situation)
                return unknown(situation, f"Line {payment.row.line} was already found for {owner}.")
        if any(each.kind in (RowType.OTHER, RowType.UNDO) for each in rows):
            return unknown(situation, "It has rows of other types, such as a fee, which suggest it happened.")
        failed = [each for each in rows if each.status == Status.FAILED]
        seen = f"It failed, on {lines(failed)}" if failed else "It has no row"
        if theirs:
            seen += f", apart from another step's on {lines(theirs)}"
        return self._absent(situation, references, seen, competitors)

    def _absent(
        self, situation: Situation, references: list[str], seen: str, competitors: list[Competitor]
    ) -> Match:
        system = situation.failed.step.system
        is_one_of_several = len(situation.transaction.amounts) > 1 or any(
            each.transaction == situation.transaction.pk
            and ((system and each.system and not each.names_another_system(system)) or each.ids & self.ids)
            for each in competitors
        )
        unmatched = self._unmatched.that_could_be(situation, is_one_of_several=is_one_of_several)
        if unmatched:
            where = lines(unmatched)
            why = f"{seen}, but a payment that matches no known transaction could be it: see {where}."
            return replace(unknown(situation, why), unmatched=unmatched)
        if doubt := self.index.doubt_about(references):
            return unknown(situation, doubt)
        if reason := self._why_not_covered(situation, references):
            return unknown(situation, f"{seen}, but {reason}")
        if doubt := self._missing_payment or _seen_before(situation):
            return unknown(situation, doubt)
        return Match(situation, CheckResult.ABSENT, f"{seen}, and the export is stated to be complete.")

    def _why_not_covered(self, situation: Situation, references: list[str]) -> str:
        """Return why the step could have happened without a row under its reference, or "" if it cannot."""
        step = situation.failed.step
        if self.mapping.layout in (STRIPE, SHOPIFY) and "captur" in f"{step.id} {step.name}".casefold():
            return "the payment that it captures may be older than the export."
        forms = sorted(form for each in references for form in self.index.saved_forms(each))
        if saved_as := [payment for payment in self._rows(forms) if payment.may_have_charged]:
            return f"a spreadsheet may have saved its reference as on {lines(saved_as)}."
        if (start := covered_from(situation)) is None:
            return (
                "the agent did not say when it tried, so it may be older than the export. "
                "Search for it at the provider, and record a check on the case."
            )
        if self.mapping.complete_from is None:
            return "the export is not stated to be complete."
        if self.mapping.complete_from > start:
            return "the export's period starts too late to cover every attempt."
        return ""

    def _could_own(self, competitor: Competitor, payment: Payment, situation: Situation) -> bool:
        if competitor.names_another_system(situation.failed.step.system) and not competitor.ids & self.ids:
            # The id of a shop's own order is often the reference, and shows nothing about who paid.
            ids = {each for each in competitor.ids if comparable(each) != comparable(payment.reference)}
            return not ids.isdisjoint(payment.row.cells)
        if not competitor.ids.isdisjoint(payment.row.cells):
            return True
        if (competitor.seen_at and competitor.ids & self.ids) or not competitor.could_have_made(payment):
            return False
        if (
            competitor.transaction != situation.transaction.pk
            or not competitor.seen_at
            or pays_out(situation)
        ):
            return True
        # A finished step that names no system, such as reserving stock, did not pay the whole amount.
        amount = amount_of(payment, situation.transaction.amount_currency)
        is_whole = amount is not None and abs(amount.value) == amount_due(situation)
        names_no_system = not (competitor.system and situation.failed.step.system)
        return not (names_no_system and is_whole and (payment.ids or not competitor.ids))

    def _cannot_be_ours(self, payment: Payment, owner: Competitor, situation: Situation) -> bool:
        """Return whether a row that was attributed to `owner` is certainly not the failed step's charge.

        The attribution alone is not enough: a check of `owner` may have found our charge by mistake, and an
        export of orders has one row for all of an order's steps.
        """
        if owner.names_another_system(situation.failed.step.system):
            # Two systems can give out the same id.
            return False
        is_a_charge = self.mapping.layout is not None or self.mapping.type is not None
        first_attempt = first_write(situation)
        was_there_first = first_attempt is not None and min(owner.seen_at) < first_attempt
        return is_a_charge and (was_there_first or is_too_early(payment, situation))

    @cached_property
    def _unmatched(self) -> UnmatchedRows:
        agents = {each.transaction.agent_id for each in self.situations}
        unmatched = [
            each
            for each in self.payments
            if each.may_have_charged
            and not (each.reference and self.transactions.has(each.reference, agents))
            and not (each.reference and comparable(each.reference) in self.owners)
        ]
        pairs = [
            (payment, each)
            for each in (*self.situations, *self.known)
            for payment in self._rows(self.references_of(each))
            if payment.may_have_charged
        ]
        return UnmatchedRows(
            unmatched,
            self.payments,
            by_amount=not pairs or not all(_has_other_amount(*pair) for pair in pairs),
            is_unit_proven=bool(pairs),
            by_date=not pairs or any(_is_near_the_attempts(*pair) for pair in pairs),
        )

    @cached_property
    def _missing_payment(self) -> str:
        """Return a message if the export lacks a payment known to have happened, and so is incomplete."""
        start, end = self.mapping.complete_from, self.mapping.exported_at
        for each in self.known:
            references, settled_at = self.references_of(each), each.failed.settled_at()
            if not (references and settled_at and start and each.failed.state.done):
                continue
            if (
                start <= expected_from(each)
                and settled_at <= end
                and not any(map(self.index.rows_of, references))
            ):
                return (
                    f"The export is not complete: it lacks “{references[0][:60]}”, "
                    "which is known to have happened."
                )
        return ""


def _has_other_amount(payment: Payment, situation: Situation) -> bool:
    expected, currency = situation.transaction.amount_value, situation.transaction.amount_currency
    amount = amount_of(payment, currency)
    if amount is None or expected is None:
        return False
    due = amount_due(situation) or expected
    return abs(amount.value) not in (abs(expected), abs(due)) or not could_be(amount.unit, currency)


def _is_near_the_attempts(payment: Payment, situation: Situation) -> bool:
    when = payment.when
    return when is None or (expected_from(situation) <= when.latest and when.earliest <= landed_by(situation))


def _describe(competitor: Competitor, situation: Situation) -> str:
    """Describe a competing step without naming another transaction, which the reviewer may not see."""
    if competitor.transaction == situation.transaction.pk:
        return f"its step {quoted(competitor.step)}"
    return "another transaction with this reference"


def _seen_before(situation: Situation) -> str:
    """Return a message if an earlier check found the write. Even a mere search blocks an absent result."""
    found_it = any(
        check.result not in (CheckResult.ABSENT, CheckResult.INCONCLUSIVE)
        and check.method != CheckMethod.SELF_REPORT
        for check in situation.failed.step.checks
    )
    return "It has no done row, but an earlier check found it." if found_it else ""


def _doubt_about_timing(found: Match, exported_at: datetime) -> str:
    """Return why the export is too old to support a conclusive match, or "" if it is recent enough."""
    situation = found.situation
    if found.result == CheckResult.INCONCLUSIVE:
        return ""
    if situation.remediation and situation.remediation.blocks_other_actions:
        return "A decision is under way, which the export cannot show."
    if any(exported_at < attempt.at for attempt in situation.failed.step.writes):
        return "The export is older than its last attempt."
    settled_at = situation.failed.settled_at()
    if found.result == CheckResult.ABSENT and settled_at and exported_at < settled_at:
        after = timezone.localtime(settled_at)
        return f"It could still have shown up. Only an export after {after:%H:%M:%S} can tell."
    return ""
