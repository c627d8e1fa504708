from django.conf import settings
from django.db import migrations, models

import transactions.fields

COPY_AMOUNTS = """
    UPDATE escalations_escalation own SET
        amount_value = paid.amount_value,
        amount_currency = paid.amount_currency,
        counted_amount = abs(coalesce(paid.edited_amount, paid.amount_value)),
        shares_transaction = EXISTS (
            SELECT FROM escalations_escalation other
            WHERE other.transaction_id = own.transaction_id AND other.id <> own.id AND other.state <> 'closed'
        )
    FROM transactions_transaction paid WHERE paid.id = own.transaction_id AND own.state <> 'closed'
"""
# An index can answer alone only for rows that have been vacuumed since they changed. By default that waits
# until a fifth of the table has changed, which the cases of one outage may never reach.
VACUUM_SOONER = """
    ALTER TABLE escalations_escalation SET (
        autovacuum_vacuum_scale_factor = 0.02,
        autovacuum_vacuum_insert_scale_factor = 0.005,
        autovacuum_analyze_scale_factor = 0.02
    )
"""


class Migration(migrations.Migration):
    dependencies = [
        ("escalations", "0021_pager_incidents"),
        ("reviewers", "0003_standing_orders"),
        ("transactions", "0011_connections"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="escalation",
            name="inbox",
        ),
        migrations.RemoveIndex(
            model_name="escalation",
            name="groups",
        ),
        migrations.RemoveIndex(
            model_name="escalation",
            name="closings_to_sign_off",
        ),
        migrations.AddField(
            model_name="escalation",
            name="amount_currency",
            field=models.TextField(db_collation="C", db_default="", default=""),
        ),
        migrations.AddField(
            model_name="escalation",
            name="amount_value",
            field=transactions.fields.ExactDecimalField(null=True),
        ),
        migrations.AddField(
            model_name="escalation",
            name="counted_amount",
            field=transactions.fields.ExactDecimalField(null=True),
        ),
        migrations.AddField(
            model_name="escalation",
            name="shares_transaction",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.RunSQL(COPY_AMOUNTS, migrations.RunSQL.noop),
        migrations.RunSQL(VACUUM_SOONER, migrations.RunSQL.noop),
    ]
