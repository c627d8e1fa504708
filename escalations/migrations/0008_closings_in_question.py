from django.db import migrations, models

MARK_QUESTIONED = """
    UPDATE escalations_escalation questioned SET follow_up = CASE WHEN EXISTS (
        SELECT FROM escalations_escalation other
        WHERE other.transaction_id = questioned.transaction_id AND other.state <> 'closed'
    ) THEN 'open' ELSE 'closed' END
    FROM escalations_escalation later
    WHERE later.follows_id IS NOT NULL AND later.transaction_id = questioned.transaction_id AND (
        later.follows_id = questioned.id OR (
            questioned.outcome IN ('attested', 'unknown') AND questioned.signed_off_at IS NULL
            AND questioned.id < later.id
        )
    )
"""


class Migration(migrations.Migration):
    dependencies = [("escalations", "0007_step_standing")]

    operations = [
        migrations.AddField(
            model_name="escalation", name="follow_up", field=models.TextField(db_default="", default="")
        ),
        migrations.AddIndex(
            model_name="escalation",
            index=models.Index(
                condition=models.Q(("follow_up", ""), _negated=True),
                fields=["created_at"],
                name="questioned_closings",
            ),
        ),
        migrations.AddConstraint(
            model_name="escalation",
            constraint=models.CheckConstraint(
                condition=models.Q(("follow_up__in", ["open", "closed", ""])),
                name="escalation_follow_up_known",
            ),
        ),
        migrations.RunSQL(MARK_QUESTIONED, migrations.RunSQL.noop),
    ]
