import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import transactions.fields


class Migration(migrations.Migration):
    initial = True
    dependencies = [("reviewers", "0001_initial"), migrations.swappable_dependency(settings.AUTH_USER_MODEL)]
    operations = [
        migrations.CreateModel(
            name="Expectation",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("external_id", models.TextField()),
                ("description", models.TextField(default="")),
                ("system", models.TextField(default="")),
                ("step", models.TextField(default="")),
                ("expected", transactions.fields.ExactJSONField(null=True)),
                ("erased", models.BooleanField(db_default=False, default=False)),
            ],
        ),
        migrations.CreateModel(
            name="Step",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("external_id", models.TextField()),
                ("position", models.IntegerField()),
                ("name", models.TextField(default="")),
                ("system", models.TextField(default="")),
                ("input", transactions.fields.ExactJSONField(null=True)),
                ("editable", transactions.fields.ExactJSONField(null=True)),
                ("compensation", models.TextField(default="")),
                ("undoes", models.TextField(default="")),
                ("irreversible", models.BooleanField(null=True)),
                ("commit_point", models.BooleanField(null=True)),
                ("settle_seconds", models.FloatField(null=True)),
                ("idempotency_key", models.TextField(default="")),
                ("key_expires_at", models.DateTimeField(null=True)),
                ("replays_errors", models.BooleanField(null=True)),
                ("paused", models.BooleanField(default=False)),
                ("set_aside", models.TextField(default="")),
                ("erased", models.BooleanField(db_default=False, default=False)),
                ("restored_at", models.DateTimeField(null=True)),
            ],
            options={
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("set_aside__in", ["skipped", "dropped", "rejected", ""])),
                        name="step_set_aside_known",
                    )
                ]
            },
        ),
        migrations.CreateModel(
            name="Agent",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100, unique=True)),
                ("callback_url", models.TextField(default="")),
                ("push", models.BooleanField(default=False)),
                ("signing_secret", models.TextField()),
                ("old_signing_secret", models.TextField(default="")),
                ("old_secret_expires_at", models.DateTimeField(null=True)),
                ("polled_at", models.DateTimeField(null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "queue",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="agents",
                        to="reviewers.queue",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(
                            ("push", False), models.Q(("callback_url", ""), _negated=True), _connector="OR"
                        ),
                        name="push_needs_callback",
                    )
                ]
            },
        ),
        migrations.CreateModel(
            name="AgentToken",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("name", models.TextField(default="")),
                ("ending", models.TextField(default="")),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("expires_at", models.DateTimeField(null=True)),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tokens",
                        to="transactions.agent",
                    ),
                ),
            ],
            options={"abstract": False},
        ),
        migrations.CreateModel(
            name="Observation",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("arrival", models.IntegerField()),
                ("at", models.DateTimeField()),
                ("value", transactions.fields.ExactJSONField(null=True)),
                (
                    "expectation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="observations",
                        to="transactions.expectation",
                    ),
                ),
                (
                    "made_by",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Start",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("arrival", models.IntegerField()),
                ("at", models.DateTimeField()),
                ("act_before", models.DateTimeField()),
                ("idempotency_key", models.TextField(default="")),
                ("edits", transactions.fields.ExactJSONField(default=dict)),
                (
                    "step",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="starts",
                        to="transactions.step",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Check",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("external_id", models.TextField(default="")),
                ("arrival", models.IntegerField()),
                ("at", models.DateTimeField()),
                ("method", models.TextField()),
                ("result", models.TextField()),
                ("authoritative", models.BooleanField()),
                ("lag_seconds", models.FloatField(default=0)),
                ("reference", models.TextField(default="")),
                ("detail", models.TextField(default="")),
                ("digest", models.TextField()),
                (
                    "made_by",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "step",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="checks",
                        to="transactions.step",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("external_id", ""), _negated=True),
                        fields=("step", "external_id"),
                        name="one_check_per_id",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(
                            models.Q(("method", "manual"), _negated=True),
                            ("made_by__isnull", False),
                            _connector="OR",
                        ),
                        name="manual_check_names_its_reviewer",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(
                            (
                                "method__in",
                                [
                                    "status_endpoint",
                                    "client_reference",
                                    "record_read",
                                    "manual",
                                    "search",
                                    "self_report",
                                ],
                            )
                        ),
                        name="check_method_known",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(
                            ("result__in", ["present", "absent", "differs", "undone", "inconclusive"])
                        ),
                        name="check_result_known",
                    ),
                ]
            },
        ),
        migrations.CreateModel(
            name="Attempt",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("external_id", models.TextField(default="")),
                ("arrival", models.IntegerField()),
                ("at", models.DateTimeField()),
                ("outcome", models.TextField()),
                ("gained", models.BooleanField(default=False)),
                ("idempotency_key", models.TextField(default="")),
                ("input_digest", models.TextField()),
                ("input", transactions.fields.ExactJSONField(null=True)),
                ("status_code", models.IntegerField(null=True)),
                ("error", models.TextField(default="")),
                ("response", transactions.fields.ExactJSONField(null=True)),
                ("digest", models.TextField()),
                (
                    "start",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="transactions.start",
                    ),
                ),
                (
                    "step",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="attempts",
                        to="transactions.step",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("external_id", ""), _negated=True),
                        fields=("step", "external_id"),
                        name="one_attempt_per_id",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(
                            (
                                "outcome__in",
                                ["succeeded", "timeout", "error", "unknown", "rejected", "not_sent"],
                            )
                        ),
                        name="attempt_outcome_known",
                    ),
                ]
            },
        ),
        migrations.CreateModel(
            name="Transaction",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("external_id", models.TextField()),
                ("workflow", models.TextField(default="")),
                ("intent", models.TextField(default="")),
                ("status", models.TextField(default="running")),
                ("due_at", models.DateTimeField(null=True)),
                ("silent_at", models.DateTimeField(null=True)),
                ("if_silent", transactions.fields.ExactJSONField(default=dict)),
                ("authority_granted_by", models.TextField(default="")),
                ("authority_scope", models.TextField(default="")),
                ("authority_expires_at", models.DateTimeField(null=True)),
                ("amount_value", transactions.fields.ExactDecimalField(null=True)),
                ("amount_currency", models.TextField(default="")),
                ("references", transactions.fields.ExactJSONField(default=dict)),
                ("preconditions", transactions.fields.ExactJSONField(default=list)),
                ("aborted", models.BooleanField(default=False)),
                ("carried_approvals", models.JSONField(default=list)),
                ("arrivals", models.IntegerField(default=0)),
                ("size", models.BigIntegerField(default=0)),
                ("kept_since", models.DateTimeField(null=True)),
                ("kept_in", models.BigIntegerField(db_default=0, default=0)),
                ("erased_at", models.DateTimeField(null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.PROTECT, to="transactions.agent"
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("silent_at__isnull", False)),
                        fields=["silent_at"],
                        name="transactions_watched",
                    ),
                    models.Index(
                        condition=models.Q(("kept_since__isnull", False)),
                        fields=["kept_in", "kept_since"],
                        name="transactions_to_erase",
                    ),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("agent", "external_id"), name="one_transaction_per_agent_and_id"
                    ),
                    models.CheckConstraint(
                        condition=models.Q(("status__in", ["running", "completed", "abandoned"])),
                        name="transaction_status_known",
                    ),
                ],
            },
        ),
        migrations.AddField(
            model_name="step",
            name="transaction",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="steps",
                to="transactions.transaction",
            ),
        ),
        migrations.AddField(
            model_name="expectation",
            name="transaction",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="expectations",
                to="transactions.transaction",
            ),
        ),
        migrations.AddConstraint(
            model_name="step",
            constraint=models.UniqueConstraint(fields=("transaction", "external_id"), name="one_step_per_id"),
        ),
        migrations.AddConstraint(
            model_name="expectation",
            constraint=models.UniqueConstraint(
                fields=("transaction", "external_id"), name="one_expectation_per_id"
            ),
        ),
    ]
