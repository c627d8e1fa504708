from django.db import migrations

# What a person saw may lose its explanation and its unmet preconditions, which quote the evidence.
ONLY_ERASING = """
    CREATE TRIGGER permanent BEFORE DELETE ON escalations_event
    FOR EACH ROW EXECUTE FUNCTION refuse_to_change_history();

    CREATE TRIGGER only_erasing BEFORE UPDATE ON escalations_event FOR EACH ROW
    WHEN ((
        OLD.seen <> NEW.seen
        AND to_jsonb(OLD) - 'seen' = to_jsonb(NEW) - 'seen'
        AND NEW.seen::jsonb = jsonb_set(OLD.seen::jsonb || '{"unmet": []}', '{verdict,explanation}', '"[erased]"')
    ) IS NOT TRUE)
    EXECUTE FUNCTION allow_only_erasing('text', 'data')
"""


class Migration(migrations.Migration):
    dependencies = [("escalations", "0001_initial"), ("transactions", "0002_permanent_evidence")]

    operations = [
        migrations.RunSQL(
            [ONLY_ERASING],
            "DROP TRIGGER permanent ON escalations_event; DROP TRIGGER only_erasing ON escalations_event",
        ),
        migrations.RunSQL(
            "CREATE TRIGGER permanent BEFORE UPDATE OR DELETE ON escalations_batchevent "
            "FOR EACH ROW EXECUTE FUNCTION refuse_to_change_history()",
            "DROP TRIGGER permanent ON escalations_batchevent",
        ),
    ]
