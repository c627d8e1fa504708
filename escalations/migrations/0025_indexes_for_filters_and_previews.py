import django.contrib.postgres.indexes
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("escalations", "0024_amounts_by_currency"),
        ("reviewers", "0004_sessions_and_token_limits"),
        ("transactions", "0012_sealed_secrets"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="escalation",
            name="groups",
        ),
        migrations.AddIndex(
            model_name="escalation",
            index=models.Index(
                condition=models.Q(("state", "closed"), _negated=True),
                fields=[
                    "workflow",
                    "system",
                    "severity",
                    "verdict_retry",
                    "verdict_reason",
                    "reason",
                    "amount_currency",
                    "sample",
                    "claim_missed",
                    "close_missed",
                ],
                name="inbox_filters",
            ),
        ),
        migrations.AddIndex(
            model_name="escalation",
            index=django.contrib.postgres.indexes.GinIndex(
                condition=models.Q(("state", "closed"), _negated=True),
                fields=["patterns", "endings"],
                name="inbox_list_filters",
            ),
        ),
        migrations.AddIndex(
            model_name="escalation",
            index=models.Index(
                condition=models.Q(("state", "closed"), _negated=True),
                fields=["amount_value"],
                name="inbox_amount_filters",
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
                    "amount_value",
                    "transaction",
                    "revision",
                    "urgency",
                    "assignee",
                    "offered",
                ),
                name="groups",
            ),
        ),
    ]
