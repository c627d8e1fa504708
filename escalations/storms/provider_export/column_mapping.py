"""The reviewer's description of an export: its columns, what their values mean, and the period covered."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from escalations.storms.provider_export.dates import DateFormat
from escalations.storms.provider_export.layouts import Layout
from escalations.storms.provider_export.statuses import RowType, Status


@dataclass(frozen=True, kw_only=True)
class ColumnMapping:
    """How to interpret an export. Columns are given by index; with no `status`, rows count as successful.

    The keys of `statuses` and `types` are cell values normalised by `word`.
    """

    match_by: str
    reference: int
    status: int | None
    statuses: Mapping[str, Status]
    exported_at: datetime
    complete_from: datetime | None = None
    amount: int | None = None
    currency: int | None = None
    in_minor_units: bool = False
    # The provider whose table of minor units applies. Empty means ISO 4217.
    minor_units_of: str = ""
    decimal_mark: str = ""
    type: int | None = None
    types: Mapping[str, RowType] = field(default_factory=dict)
    refunded: int | None = None
    id: int | None = None
    date_format: DateFormat | None = None
    # The reviewer states that a row whose date is unclear is not an earlier payment.
    none_earlier: bool = False
    layout: Layout | None = None
