import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import escalations.models.ids
import transactions.fields


class Migration(migrations.Migration):
    initial = True
    dependencies = [
        ("reviewers", "0001_initial"),
        ("transactions", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]
    operations = [
        migrations.CreateModel(
            name="Heartbeat",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("part", models.TextField()),
                ("host", models.TextField()),
                ("pid", models.IntegerField()),
                ("version", models.TextField()),
                ("variables", models.JSONField()),
                ("started_at", models.DateTimeField()),
                ("at", models.DateTimeField()),
                ("clock_ahead", models.DurationField()),
                ("stopped", models.BooleanField()),
                ("sweep_begun_at", models.DateTimeField(null=True)),
                ("swept_at", models.DateTimeField(null=True)),
                ("sweep_seconds", models.FloatField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "name", "labels", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("name", models.TextField()),
                ("labels", models.TextField()),
                ("value", models.FloatField()),
            ],
            options={"verbose_name_plural": "tallies"},
        ),
        migrations.CreateModel(
            name="Address",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=escalations.models.ids.new_id, primary_key=True, serialize=False
                    ),
                ),
                ("service", models.TextField()),
                ("name", models.TextField(default="")),
                ("sealed_url", models.TextField()),
                (
                    "muted",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, size=None
                    ),
                ),
                ("created_at", models.DateTimeField()),
                (
                    "queue",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="addresses",
                        to="reviewers.queue",
                    ),
                ),
            ],
            options={"verbose_name_plural": "addresses"},
        ),
        migrations.CreateModel(
            name="BacklogEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("cause", models.TextField()),
                ("change", models.IntegerField()),
                (
                    "assignee",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "queue",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="reviewers.queue",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Batch",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=escalations.models.ids.new_id, primary_key=True, serialize=False
                    ),
                ),
                ("kind", models.TextField()),
                ("state", models.TextField()),
                ("reason", models.TextField(default="")),
                ("per_second", models.FloatField()),
                (
                    "queues",
                    django.contrib.postgres.fields.ArrayField(base_field=models.BigIntegerField(), size=None),
                ),
                (
                    "causes",
                    django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), size=None),
                ),
                ("size", models.IntegerField()),
                ("amounts", models.JSONField(default=dict)),
                ("created_at", models.DateTimeField()),
                ("approve_by", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                ("next_at", models.DateTimeField()),
                (
                    "failures",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BooleanField(), default=list, size=None
                    ),
                ),
                ("leased_until", models.DateTimeField(null=True)),
                (
                    "approved_by",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "decided_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "batches",
                "indexes": [
                    models.Index(
                        condition=models.Q(("state__in", ("proposed", "running", "paused"))),
                        fields=["state"],
                        name="unfinished_batches",
                    )
                ],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("approved_by", models.F("decided_by")), _negated=True),
                        name="batch_second_person_differs",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(
                            (
                                "kind__in",
                                [
                                    "verify",
                                    "retry",
                                    "confirm",
                                    "approve",
                                    "skip",
                                    "compensate",
                                    "reject",
                                    "abort",
                                ],
                            )
                        ),
                        name="batch_kind_known",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(
                            ("state__in", ["proposed", "running", "paused", "stopped", "done"])
                        ),
                        name="batch_state_known",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="BatchEvent",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField()),
                ("summary", models.TextField()),
                (
                    "batch",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="events",
                        to="escalations.batch",
                    ),
                ),
                (
                    "reviewer",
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
            name="CallbackTest",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=escalations.models.ids.new_id, primary_key=True, serialize=False
                    ),
                ),
                ("created_at", models.DateTimeField()),
                ("sent_at", models.DateTimeField(null=True)),
                ("status", models.IntegerField(null=True)),
                ("error", models.TextField(default="")),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="callback_tests",
                        to="transactions.agent",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("sent_at", None)),
                        fields=["created_at"],
                        name="callback_tests_unsent",
                    )
                ]
            },
        ),
        migrations.CreateModel(
            name="Escalation",
            fields=[
                ("unclaimed_since", models.DateTimeField(null=True)),
                ("claimed_at", models.DateTimeField(null=True)),
                ("first_claimed_at", models.DateTimeField(null=True)),
                ("idle_since", models.DateTimeField(null=True)),
                ("held_until", models.DateTimeField(null=True)),
                ("claim_due_at", models.DateTimeField(null=True)),
                ("close_due_at", models.DateTimeField(null=True)),
                ("claim_missed", models.BooleanField(default=False)),
                ("close_missed", models.BooleanField(default=False)),
                ("chain_step", models.IntegerField(default=0)),
                ("chased_at", models.DateTimeField(null=True)),
                ("close_chased", models.BooleanField(default=False)),
                ("warn_at", models.DateTimeField(null=True)),
                (
                    "warned",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, size=None
                    ),
                ),
                ("look_from", models.DateTimeField(null=True)),
                ("looks", models.IntegerField(default=0)),
                ("next_look_at", models.DateTimeField(null=True)),
                ("attend_at", models.DateTimeField(null=True)),
                ("queue_version", models.IntegerField(default=0)),
                ("origin", models.TextField(default="handoff")),
                (
                    "patterns",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, size=None
                    ),
                ),
                ("pattern_facts", models.JSONField(default=dict)),
                ("pattern_corrections", models.JSONField(default=dict)),
                ("checklist", models.JSONField(default=dict)),
                ("stopped", models.TextField(default="")),
                ("counted_in", models.BigIntegerField(default=0)),
                ("workflow", models.TextField(db_collation="C", default="(none)")),
                ("system", models.TextField(db_collation="C", default="(none)")),
                (
                    "endings",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, size=None
                    ),
                ),
                ("retry_unneeded", models.BooleanField(default=False)),
                ("sample", models.BooleanField(default=False)),
                ("signed_off_at", models.DateTimeField(null=True)),
                (
                    "id",
                    models.UUIDField(
                        default=escalations.models.ids.new_id, primary_key=True, serialize=False
                    ),
                ),
                ("routed_by", models.TextField(default="agent")),
                ("rule", models.TextField(default="")),
                ("key", models.TextField()),
                ("digest", models.TextField()),
                ("title", models.TextField()),
                ("summary", models.TextField(default="")),
                ("reason", models.TextField()),
                ("severity", models.TextField()),
                (
                    "urgency",
                    models.GeneratedField(
                        db_persist=True,
                        expression=models.Case(
                            models.When(severity="critical", then=0),
                            models.When(severity="high", then=1),
                            models.When(severity="normal", then=2),
                            models.When(severity="low", then=3),
                        ),
                        output_field=models.IntegerField(),
                    ),
                ),
                ("failed_step", models.TextField()),
                ("cause", models.TextField(default="")),
                ("cause_text", models.TextField(default="")),
                (
                    "offered",
                    django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), size=None),
                ),
                ("state_snapshot", transactions.fields.ExactJSONField(null=True)),
                ("resume", transactions.fields.ExactJSONField(null=True)),
                ("callback_url", models.TextField(default="")),
                (
                    "warnings",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, size=None
                    ),
                ),
                ("state", models.TextField(default="open")),
                ("outcome", models.TextField(default="")),
                ("revision", models.IntegerField(default=1)),
                ("retest", models.TextField(default="")),
                ("created_at", models.DateTimeField()),
                ("closed_at", models.DateTimeField(null=True)),
                ("erased_at", models.DateTimeField(null=True)),
                ("verdict_retry", models.TextField()),
                ("verdict_reason", models.TextField()),
                ("verdict_changes_at", models.DateTimeField(null=True)),
                (
                    "terms",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, size=None
                    ),
                ),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="escalations",
                        to="transactions.agent",
                    ),
                ),
                (
                    "assignee",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "follows",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="followed_by",
                        to="escalations.escalation",
                    ),
                ),
                (
                    "queue",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="escalations",
                        to="reviewers.queue",
                    ),
                ),
                (
                    "signed_off_by",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "transaction",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="escalations",
                        to="transactions.transaction",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("state", "closed"), _negated=True),
                        fields=["urgency", "id"],
                        name="inbox",
                    ),
                    models.Index(
                        condition=models.Q(("state", "closed"), _negated=True),
                        fields=["queue", "urgency", "id"],
                        include=("state", "created_at", "claimed_at", "claim_due_at", "close_due_at"),
                        name="inbox_by_queue",
                    ),
                    models.Index(
                        condition=models.Q(
                            models.Q(("state", "closed"), _negated=True), ("assignee__isnull", False)
                        ),
                        fields=["assignee", "urgency", "id"],
                        name="inbox_by_assignee",
                    ),
                    models.Index(fields=["queue", "id"], name="escalations_by_queue"),
                    models.Index(fields=["agent", "id"], name="escalations_by_agent"),
                    models.Index(
                        condition=models.Q(("counted_in", models.F("queue")), _negated=True),
                        fields=["id"],
                        name="escalations_to_count",
                    ),
                    models.Index(
                        condition=models.Q(
                            models.Q(("state", "closed"), _negated=True),
                            ("verdict_changes_at__isnull", False),
                        ),
                        fields=["verdict_changes_at"],
                        name="verdicts_that_lapse",
                    ),
                    models.Index(
                        condition=models.Q(("state", "closed"), _negated=True),
                        fields=["attend_at"],
                        name="escalations_to_attend",
                    ),
                    models.Index(
                        condition=models.Q(("state", "closed"), _negated=True),
                        fields=["queue", "queue_version"],
                        name="escalations_to_retime",
                    ),
                    models.Index(
                        fields=["cause", "id"],
                        include=("queue", "reason", "state", "created_at"),
                        name="escalations_by_cause",
                    ),
                    models.Index(
                        condition=models.Q(("state", "closed"), _negated=True),
                        fields=["queue", "cause"],
                        name="groups",
                    ),
                    models.Index(
                        fields=["created_at"],
                        include=(
                            "queue",
                            "agent",
                            "workflow",
                            "system",
                            "sample",
                            "state",
                            "outcome",
                            "patterns",
                            "endings",
                            "retry_unneeded",
                            "claim_missed",
                            "close_missed",
                            "first_claimed_at",
                            "closed_at",
                        ),
                        name="arrivals_for_reports",
                    ),
                    models.Index(
                        fields=["closed_at"],
                        include=("created_at", "queue", "agent", "workflow", "system"),
                        name="closings_for_reports",
                    ),
                    models.Index(
                        condition=models.Q(("outcome__in", ("attested", "unknown")), ("signed_off_at", None)),
                        fields=["queue", "closed_at"],
                        name="closings_to_sign_off",
                    ),
                    django.contrib.postgres.indexes.GinIndex(fields=["terms"], name="escalations_by_term"),
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("agent", "key"), name="one_escalation_per_agent_and_key"),
                    models.CheckConstraint(
                        condition=models.Q(
                            models.Q(
                                models.Q(("state", "closed"), _negated=True),
                                ("closed_at", None),
                                ("outcome", ""),
                            ),
                            models.Q(
                                ("state", "closed"),
                                models.Q(("outcome", ""), _negated=True),
                                models.Q(("closed_at", None), _negated=True),
                            ),
                            _connector="OR",
                        ),
                        name="closed_with_an_outcome",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(
                            ("state__in", ["open", "on_hold", "awaiting_approval", "remediating", "closed"])
                        ),
                        name="escalation_state_known",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(("origin__in", ["handoff", "silence", "late_evidence"])),
                        name="escalation_origin_known",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(("stopped__in", ["too_early", "rightly", "too_late", ""])),
                        name="escalation_stopped_known",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(
                            (
                                "outcome__in",
                                [
                                    "verified",
                                    "reported",
                                    "skipped",
                                    "compensated",
                                    "partly_compensated",
                                    "compensation_reported",
                                    "rejected",
                                    "aborted",
                                    "superseded",
                                    "withdrawn",
                                    "attested",
                                    "unknown",
                                    "",
                                ],
                            )
                        ),
                        name="escalation_outcome_known",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(
                            (
                                "reason__in",
                                [
                                    "unknown_outcome",
                                    "rejected",
                                    "retries_exhausted",
                                    "reconciliation_failed",
                                    "compensation_failed",
                                    "approval_required",
                                ],
                            )
                        ),
                        name="escalation_reason_known",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(("severity__in", ["critical", "high", "normal", "low"])),
                        name="escalation_severity_known",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("kind", models.TextField()),
                ("at", models.DateTimeField()),
                ("revision", models.IntegerField()),
                ("summary", models.TextField()),
                ("text", models.TextField(default="")),
                ("data", transactions.fields.ExactJSONField(null=True)),
                ("asides", models.JSONField(default=list)),
                ("seen", transactions.fields.ExactJSONField(null=True)),
                ("digest", models.TextField(default="")),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="transactions.agent",
                    ),
                ),
                (
                    "escalation",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="events",
                        to="escalations.escalation",
                    ),
                ),
                (
                    "reviewer",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["escalation", "id"], name="timeline")],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("digest", ""), _negated=True),
                        fields=("escalation", "digest"),
                        name="repeat_recorded_once",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="LinkTemplate",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("source", models.TextField()),
                ("label", models.TextField()),
                ("url", models.TextField()),
                (
                    "queue",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="link_templates",
                        to="reviewers.queue",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Message",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=escalations.models.ids.new_id, primary_key=True, serialize=False
                    ),
                ),
                ("email", models.TextField(default="")),
                ("subject", models.TextField(default="")),
                ("sealed_body", models.TextField(default="")),
                ("is_test", models.BooleanField(default=False)),
                ("lane", models.TextField(default="")),
                ("state", models.TextField(default="pending")),
                ("planned_at", models.DateTimeField()),
                ("due_at", models.DateTimeField()),
                ("leased", models.BooleanField(default=False)),
                ("tries", models.IntegerField(default=0)),
                ("tried_at", models.DateTimeField(null=True)),
                ("last_error", models.TextField(default="")),
                (
                    "address",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="messages",
                        to="escalations.address",
                    ),
                ),
                (
                    "person",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("state", "pending")), fields=["due_at"], name="messages_due"
                    ),
                    models.Index(fields=["lane", "planned_at"], name="messages_by_lane"),
                    models.Index(fields=["planned_at"], name="messages_by_age"),
                ],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("state__in", ["pending", "delivered", "abandoned"])),
                        name="message_state_known",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(("state", "pending"), ("sealed_body", ""), _connector="OR"),
                        name="body_erased_once_ended",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Notice",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("topic", models.TextField()),
                (
                    "event",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="escalations.event",
                    ),
                ),
                (
                    "queue",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="reviewers.queue",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Notification",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("topic", models.TextField()),
                ("title", models.TextField(default="")),
                ("link", models.TextField(default="")),
                (
                    "event",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="escalations.event",
                    ),
                ),
                (
                    "message",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="notifications",
                        to="escalations.message",
                    ),
                ),
                (
                    "queue",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="reviewers.queue",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="PausedAction",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("destination", models.TextField(default="")),
                ("consequence", models.TextField(default="")),
                ("disputed_input", transactions.fields.ExactJSONField(null=True)),
                (
                    "escalation",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="paused_actions",
                        to="escalations.escalation",
                    ),
                ),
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
                    models.UniqueConstraint(fields=("escalation", "step"), name="one_paused_action_per_step")
                ]
            },
        ),
        migrations.CreateModel(
            name="Preference",
            fields=[
                (
                    "person",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "muted",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, size=None
                    ),
                ),
                ("least_severity", models.TextField(default="low")),
                (
                    "muted_queues",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(), default=list, size=None
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("least_severity__in", ["critical", "high", "normal", "low"])),
                        name="preference_least_severity_known",
                    )
                ]
            },
        ),
        migrations.CreateModel(
            name="RecurringFailure",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=escalations.models.ids.new_id, primary_key=True, serialize=False
                    ),
                ),
                ("cause", models.TextField()),
                ("cause_text", models.TextField()),
                ("status", models.TextField(default="open")),
                ("fix_url", models.TextField(default="")),
                ("created_at", models.DateTimeField()),
                ("fixed_at", models.DateTimeField(null=True)),
                ("times_reopened", models.IntegerField(default=0)),
                (
                    "owner",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "queue",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="recurring_failures",
                        to="reviewers.queue",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("queue", "cause"), name="one_recurring_failure_per_cause"
                    ),
                    models.CheckConstraint(
                        condition=models.Q(("fixed_at", None), ("status", "fixed"), _negated=True),
                        name="fixed_at_a_time",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(("status__in", ["open", "fixing", "fixed", "tolerated"])),
                        name="recurringfailure_status_known",
                    ),
                ]
            },
        ),
        migrations.CreateModel(
            name="RecurringEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField()),
                ("summary", models.TextField()),
                ("text", models.TextField(default="")),
                ("status", models.TextField(default="")),
                (
                    "reviewer",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "failure",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="entries",
                        to="escalations.recurringfailure",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Remediation",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=escalations.models.ids.new_id, primary_key=True, serialize=False
                    ),
                ),
                ("kind", models.TextField()),
                ("state", models.TextField()),
                ("reason", models.TextField(default="")),
                ("edits", transactions.fields.ExactJSONField(default=dict)),
                ("revision", models.IntegerField()),
                ("run", django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), size=None)),
                ("created_at", models.DateTimeField()),
                ("expires_at", models.DateTimeField()),
                ("runner", models.TextField(default="")),
                ("start_revision", models.IntegerField(null=True)),
                ("started_at", models.DateTimeField(null=True)),
                ("act_before", models.DateTimeField(null=True)),
                ("result_due_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="remediations",
                        to="transactions.agent",
                    ),
                ),
                (
                    "approved_by",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "decided_by",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "escalation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="remediations",
                        to="escalations.escalation",
                    ),
                ),
                (
                    "transaction",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="remediations",
                        to="transactions.transaction",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("state", "pending")),
                        fields=["agent", "id"],
                        name="remediations_to_poll",
                    ),
                    models.Index(
                        condition=models.Q(("state__in", ("proposed", "pending"))),
                        fields=["expires_at"],
                        name="remediations_to_expire",
                    ),
                    models.Index(
                        condition=models.Q(("state", "started")),
                        fields=["result_due_at"],
                        name="remediations_to_time_out",
                    ),
                    models.Index(
                        condition=models.Q(("decided_by", None)),
                        fields=["created_at"],
                        name="automatic_looks",
                    ),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("state__in", ("proposed", "pending", "started"))),
                        fields=("transaction",),
                        name="one_remediation_in_flight",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(("approved_by", models.F("decided_by")), _negated=True),
                        name="second_person_differs",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(
                            models.Q(("state__in", ("proposed", "pending")), _negated=True),
                            models.Q(("runner", ""), ("started_at", None)),
                            _connector="OR",
                        ),
                        name="started_only_once",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(
                            (
                                "kind__in",
                                [
                                    "verify",
                                    "retry",
                                    "confirm",
                                    "approve",
                                    "skip",
                                    "compensate",
                                    "reject",
                                    "abort",
                                ],
                            )
                        ),
                        name="remediation_kind_known",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(
                            (
                                "state__in",
                                [
                                    "proposed",
                                    "pending",
                                    "started",
                                    "succeeded",
                                    "failed",
                                    "unknown",
                                    "cancelled",
                                    "expired",
                                ],
                            )
                        ),
                        name="remediation_state_known",
                    ),
                ],
            },
        ),
        migrations.AddField(
            model_name="event",
            name="remediation",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="escalations.remediation",
            ),
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=escalations.models.ids.new_id, primary_key=True, serialize=False
                    ),
                ),
                ("type", models.TextField()),
                ("state", models.TextField(default="pending")),
                ("created_at", models.DateTimeField()),
                ("due_at", models.DateTimeField()),
                ("woken_at", models.DateTimeField(null=True)),
                ("tries", models.IntegerField(default=0)),
                ("may_have_left", models.BooleanField(default=False)),
                ("last_status", models.IntegerField(null=True)),
                ("last_error", models.TextField(default="")),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="deliveries",
                        to="transactions.agent",
                    ),
                ),
                (
                    "escalation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="deliveries",
                        to="escalations.escalation",
                    ),
                ),
                (
                    "remediation",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="delivery",
                        to="escalations.remediation",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("state", "pending")),
                        fields=["agent", "due_at"],
                        name="deliveries_due",
                    )
                ],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(
                            (
                                "type__in",
                                ["remediation.requested", "remediation.started", "escalation.closed"],
                            )
                        ),
                        name="delivery_type_known",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(("state__in", ["pending", "delivered", "abandoned"])),
                        name="delivery_state_known",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="BatchItem",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("given_id", models.TextField()),
                ("revision", models.IntegerField()),
                ("state", models.TextField(default="waiting")),
                ("code", models.TextField(default="")),
                ("detail", models.TextField(default="")),
                ("repeats", models.IntegerField(default=0)),
                ("repeat_at", models.DateTimeField(null=True)),
                (
                    "batch",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="items",
                        to="escalations.batch",
                    ),
                ),
                (
                    "escalation",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="batch_items",
                        to="escalations.escalation",
                    ),
                ),
                (
                    "remediation",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="batch_item",
                        to="escalations.remediation",
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["batch", "state", "id"], name="items_by_state")],
                "constraints": [
                    models.UniqueConstraint(fields=("batch", "escalation"), name="once_in_a_batch"),
                    models.CheckConstraint(
                        condition=models.Q(
                            ("state__in", ["waiting", "sent", "ended", "left_out", "cancelled"])
                        ),
                        name="batchitem_state_known",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="RoutingRule",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("position", models.IntegerField(unique=True)),
                ("name", models.TextField(unique=True)),
                ("match", models.JSONField(default=dict)),
                (
                    "queue",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="routing_rules",
                        to="reviewers.queue",
                    ),
                ),
            ],
            options={"ordering": ["position"]},
        ),
        migrations.CreateModel(
            name="Runbook",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("workflow", models.TextField(default="")),
                ("text", models.TextField(default="")),
                ("url", models.TextField(default="")),
                (
                    "queue",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="runbooks",
                        to="reviewers.queue",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("queue", "workflow"), name="one_runbook_per_workflow")
                ]
            },
        ),
        migrations.CreateModel(
            name="SavedView",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField()),
                ("query", models.TextField()),
                (
                    "reviewer",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="saved_views",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("reviewer", "name"), name="one_saved_view_per_name")
                ]
            },
        ),
    ]
