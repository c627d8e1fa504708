import django.db.models.deletion
from django.db import migrations, models

import escalations.models.connection
import transactions.fields


class Migration(migrations.Migration):
    dependencies = [
        ("escalations", "0014_held_names"),
        ("reviewers", "0002_special_tables"),
        ("transactions", "0011_connections"),
    ]

    operations = [
        migrations.AddField(
            model_name="event",
            name="connection",
            field=models.TextField(db_default="", default=""),
        ),
        migrations.CreateModel(
            name="Connection",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField(unique=True)),
                ("kind", models.TextField()),
                ("url", models.TextField()),
                ("sealed_secret", models.TextField(default="")),
                ("account_id", models.TextField(default=escalations.models.connection.new_account_id)),
                ("lookups", transactions.fields.ExactJSONField(default=list)),
                ("per_second", models.FloatField(default=5)),
                ("max_pages", models.IntegerField(default=50)),
                ("watch_days", models.IntegerField(default=3)),
                ("version", models.IntegerField(default=0)),
                ("succeeded_at", models.DateTimeField(null=True)),
                ("failing_since", models.DateTimeField(null=True)),
                ("failures", models.IntegerField(default=0)),
                ("last_error", models.TextField(default="")),
                ("quiet_until", models.DateTimeField(null=True)),
                ("next_request_at", models.DateTimeField(null=True)),
                ("next_round_at", models.DateTimeField(null=True)),
                ("leased_until", models.DateTimeField(null=True)),
                ("queues", models.ManyToManyField(related_name="connections", to="reviewers.queue")),
            ],
        ),
        migrations.CreateModel(
            name="LookupProof",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("step", models.TextField()),
                ("fingerprint", models.TextField()),
                ("workflow", models.TextField()),
                ("workflow_digest", models.TextField()),
                ("at", models.DateTimeField()),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="transactions.agent",
                    ),
                ),
                (
                    "connection",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="proofs",
                        to="escalations.connection",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("connection", "fingerprint", "agent", "workflow_digest"),
                        name="lookup_proven_once",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="RecordMatch",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("record", models.TextField()),
                (
                    "step",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="transactions.step",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("record", "step"), name="record_matched_once")
                ],
            },
        ),
        migrations.CreateModel(
            name="StepLookup",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("due_at", models.DateTimeField(null=True)),
                ("asked_at", models.DateTimeField(null=True)),
                ("planned_for", models.TextField(default="")),
                ("looks", models.IntegerField(default=0)),
                ("looked_at", models.DateTimeField(null=True)),
                ("answered_at", models.DateTimeField(null=True)),
                ("awaits_proof", models.BooleanField(default=False)),
                (
                    "connection",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="steps",
                        to="escalations.connection",
                    ),
                ),
                (
                    "step",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="lookup",
                        to="transactions.step",
                    ),
                ),
                (
                    "transaction",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="lookups",
                        to="transactions.transaction",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("due_at__isnull", False)),
                        fields=["connection", "due_at"],
                        name="looks_due",
                    ),
                    models.Index(
                        condition=models.Q(("asked_at__isnull", False)),
                        fields=["connection"],
                        name="looks_asked_for",
                    ),
                    models.Index(
                        condition=models.Q(("awaits_proof", True)),
                        fields=["connection"],
                        name="looks_awaiting_proof",
                    ),
                ],
            },
        ),
    ]
