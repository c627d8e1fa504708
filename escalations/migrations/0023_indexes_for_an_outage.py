"""If these were built in the migration before, they would also hold the rows that it replaced."""

import django.db.models.functions.comparison
from django.conf import settings
from django.db import migrations, models

import transactions.fields


class Migration(migrations.Migration):
    dependencies = [
        ("escalations", "0022_amounts_of_open_cases"),
        ("reviewers", "0003_standing_orders"),
        ("transactions", "0011_connections"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddIndex(
            model_name="escalation",
            index=models.Index(
                condition=models.Q(("state", "closed"), _negated=True),
                fields=["urgency", "id"],
                include=(
                    "queue",
                    "agent",
                    "created_at",
                    "shares_transaction",
                    "sample",
                    "retry_unneeded",
                    "claim_missed",
                    "close_missed",
                    "assignee",
                    "claimed_at",
                    "first_claimed_at",
                    "claim_due_at",
                    "close_due_at",
                    "closed_at",
                    "state",
                    "severity",
                    "reason",
                    "cause",
                    "verdict_retry",
                    "verdict_reason",
                    "workflow",
                    "system",
                    "patterns",
                    "endings",
                    "amount_currency",
                    "amount_value",
                    "counted_amount",
                ),
                name="inbox",
            ),
        ),
        migrations.AddIndex(
            model_name="escalation",
            index=models.Index(
                django.db.models.functions.comparison.Coalesce(
                    django.db.models.functions.comparison.NullIf("amount_currency", models.Value("")),
                    models.Value("ZZZZZZZZZZZ"),
                    output_field=models.TextField(),
                ),
                django.db.models.functions.comparison.Coalesce(
                    models.Func("amount_value", template="-%(expressions)s"),
                    models.Value(0),
                    output_field=transactions.fields.ExactDecimalField(),
                ),
                models.F("id"),
                condition=models.Q(("state", "closed"), _negated=True),
                name="inbox_by_amount",
            ),
        ),
        migrations.AddIndex(
            model_name="escalation",
            index=models.Index(
                condition=models.Q(
                    models.Q(("state", "closed"), _negated=True), ("shares_transaction", True)
                ),
                fields=["transaction"],
                name="shared_transactions",
            ),
        ),
        migrations.AddIndex(
            model_name="escalation",
            index=models.Index(
                condition=models.Q(("outcome", ""), _negated=True),
                fields=["outcome", "id"],
                name="closings_by_outcome",
            ),
        ),
        migrations.AddIndex(
            model_name="escalation",
            index=models.Index(
                condition=models.Q(("state", "closed"), _negated=True),
                fields=["cause", "created_at"],
                include=(
                    "queue",
                    "id",
                    "shares_transaction",
                    "state",
                    "verdict_reason",
                    "amount_currency",
                    "counted_amount",
                ),
                name="groups",
            ),
        ),
        migrations.AddIndex(
            model_name="escalation",
            index=models.Index(
                condition=models.Q(
                    ("outcome__in", ("happened", "did_not_happen", "attested", "unknown")),
                    ("signed_off_at", None),
                ),
                fields=["closed_at", "id"],
                include=("queue", "agent", "created_at", "sample", "follow_up", "workflow", "system"),
                name="closings_to_sign_off",
            ),
        ),
        migrations.AddIndex(
            model_name="remediation",
            index=models.Index(
                condition=models.Q(("state", "unknown")), fields=["transaction"], name="unknown_results"
            ),
        ),
    ]
