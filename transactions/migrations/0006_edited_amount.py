from collections import defaultdict
from typing import Any

from django.db import migrations

import transactions.fields
from transactions.edited_amounts import amount_after


def copy_edited_amounts(apps: Any, schema_editor: Any) -> None:
    starts = apps.get_model("transactions", "Start").objects.exclude(edits={})
    starts = starts.filter(step__transaction__amount_value__isnull=False).select_related("step__transaction")
    starts = starts.filter(step__transaction__other_amounts__isnull=True)
    inputs: dict[Any, dict[int, tuple[Any, Any]]] = defaultdict(dict)
    for start in starts.order_by("pk").iterator():
        if isinstance(declared := start.step.input, dict) and isinstance(start.edits, dict):
            inputs[start.step.transaction][start.step_id] = declared, declared | start.edits
    for row, by_step in inputs.items():
        row.edited_amount = amount_after(by_step.values(), row.amount_value, row.amount_currency)
        row.save(update_fields=["edited_amount"])


class Migration(migrations.Migration):
    dependencies = [("transactions", "0005_agent_public_id")]

    operations = [
        migrations.AddField(
            model_name="transaction",
            name="edited_amount",
            field=transactions.fields.ExactDecimalField(null=True),
        ),
        migrations.RunPython(copy_edited_amounts, migrations.RunPython.noop),
    ]
