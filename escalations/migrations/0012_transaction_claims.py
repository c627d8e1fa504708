import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("escalations", "0011_search_reindex_and_batch_claims"),
        ("transactions", "0007_renamed_and_retired_agents"),
    ]

    operations = [
        migrations.CreateModel(
            name="TransactionClaim",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("external_id", models.TextField()),
                ("holder", models.TextField()),
                ("successor", models.TextField(default="")),
                ("expires_at", models.DateTimeField()),
                ("seconds", models.FloatField(default=0)),
                ("is_revoked", models.BooleanField(default=False)),
                ("is_undoing", models.BooleanField(default=False)),
                ("workflow", models.TextField(default="")),
                ("step_ids", models.JSONField(default=list)),
                ("argument_digests", models.JSONField(default=dict)),
                ("ending", models.TextField(default="")),
                ("escalation_key", models.TextField(default="")),
                ("created_at", models.DateTimeField()),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="transactions.agent",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("agent", "external_id"), name="one_claim_per_agent_and_id"
                    ),
                    models.CheckConstraint(
                        condition=models.Q(("ending__in", ["completed", "compensated", "escalated", ""])),
                        name="transactionclaim_ending_known",
                    ),
                ],
            },
        ),
    ]
