from django.db import migrations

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
"""


class Migration(migrations.Migration):
    dependencies = [("escalations", "0002_permanent_timeline")]

    operations = [migrations.RunSQL([COUNT], "DROP FUNCTION count_backlog CASCADE")]
