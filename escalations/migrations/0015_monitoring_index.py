from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("escalations", "0014_backlog")]

    operations = [
        migrations.RemoveIndex(model_name="escalation", name="inbox_by_queue"),
        migrations.AddIndex(
            model_name="escalation",
            index=models.Index(
                condition=models.Q(("state", "closed"), _negated=True),
                fields=["queue", "urgency", "id"],
                include=("state", "created_at", "claimed_at", "claim_due_at", "close_due_at"),
                name="inbox_by_queue",
            ),
        ),
    ]
