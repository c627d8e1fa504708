from django.db import migrations, models

FILL = """
UPDATE escalations_delivery SET agent_id = escalation.agent_id
FROM escalations_escalation escalation WHERE escalation.id = escalation_id;
SET CONSTRAINTS ALL IMMEDIATE;
"""


def agent(*, null: bool) -> "models.ForeignKey[models.Model]":
    return models.ForeignKey(
        "transactions.agent", models.PROTECT, db_index=False, null=null, related_name="deliveries"
    )


class Migration(migrations.Migration):
    dependencies = [("escalations", "0010_reports")]

    operations = [
        migrations.AddField("delivery", "agent", agent(null=True)),
        migrations.RunSQL(FILL, migrations.RunSQL.noop),
        migrations.AlterField("delivery", "agent", agent(null=False)),
        migrations.RemoveIndex("delivery", "deliveries_due"),
        migrations.AddIndex(
            "delivery",
            models.Index(
                fields=["agent", "due_at"], condition=models.Q(state="pending"), name="deliveries_due"
            ),
        ),
    ]
