"""The amount that totals count for an escalation."""

from django.db.models.functions import Abs, Coalesce

# It ignores the sign, and follows a reviewer's edit.
COUNTED_AMOUNT = Abs(Coalesce("transaction__edited_amount", "transaction__amount_value"))
