import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

COUNT = """
    CREATE FUNCTION count_backlog() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        IF OLD.state <> 'closed' THEN
            INSERT INTO escalations_backlogentry (queue_id, assignee_id, cause, change)
            VALUES (OLD.queue_id, OLD.assignee_id, OLD.cause, -1);
        END IF;
        IF NEW.state <> 'closed' THEN
            INSERT INTO escalations_backlogentry (queue_id, assignee_id, cause, change)
            VALUES (NEW.queue_id, NEW.assignee_id, NEW.cause, 1);
        END IF;
        RETURN NULL;
    END $$;
    CREATE TRIGGER count_arrivals AFTER INSERT OR DELETE ON escalations_escalation
    FOR EACH ROW EXECUTE FUNCTION count_backlog();
    CREATE TRIGGER count_changes AFTER UPDATE ON escalations_escalation FOR EACH ROW WHEN (
        (OLD.queue_id, OLD.assignee_id, OLD.cause, OLD.state = 'closed')
        IS DISTINCT FROM (NEW.queue_id, NEW.assignee_id, NEW.cause, NEW.state = 'closed')
    ) EXECUTE FUNCTION count_backlog();
    INSERT INTO escalations_backlogentry (queue_id, assignee_id, cause, change)
    SELECT queue_id, assignee_id, cause, count(*) FROM escalations_escalation WHERE state <> 'closed'
    GROUP BY queue_id, assignee_id, cause;
"""


def reference(to: str, *, null: bool = False) -> "models.ForeignKey[models.Model]":
    return models.ForeignKey(
        db_constraint=False,
        db_index=False,
        on_delete=django.db.models.deletion.DO_NOTHING,
        related_name="+",
        to=to,
        null=null,
    )


class Migration(migrations.Migration):
    dependencies = [("escalations", "0013_monitoring")]

    operations = [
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
                ("assignee", reference(settings.AUTH_USER_MODEL, null=True)),
                ("queue", reference("reviewers.queue")),
            ],
        ),
        migrations.AddIndex(
            model_name="escalation",
            index=models.Index(
                condition=models.Q(models.Q(("state", "closed"), _negated=True), ("assignee__isnull", False)),
                fields=["assignee", "urgency", "id"],
                name="inbox_by_assignee",
            ),
        ),
        migrations.RunSQL([COUNT], "DROP FUNCTION count_backlog CASCADE"),
    ]
