"""How the reviewer says that an export reads."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from escalations.storms.provider_export.dates import Dating
from escalations.storms.provider_export.layouts import Layout
from escalations.storms.provider_export.statuses import RowType, Status


@dataclass(frozen=True, kw_only=True)
class Reading:
    """Columns go by position, and values by `word`. With no `status`, every row went through."""

    match_by: str
    reference: int
    status: int | None
    statuses: Mapping[str, Status]
    exported_at: datetime
    complete_from: datetime | None = None
    amount: int | None = None
    currency: int | None = None
    in_minor_units: bool = False
    # The provider whose own list of minor units applies, or none for ISO 4217.
    minor_units_of: str = ""
    decimal_mark: str = ""
    type: int | None = None
    types: Mapping[str, RowType] = field(default_factory=dict)
    refunded: int | None = None
    id: int | None = None
    dating: Dating | None = None
    # The reviewer states that a row whose date is unclear is not an earlier payment.
    none_earlier: bool = False
    layout: Layout | None = None
