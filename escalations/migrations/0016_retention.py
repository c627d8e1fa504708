from django.db import migrations, models

# What a person saw may lose its explanation and its unmet preconditions, which quote the evidence.
ONLY_ERASING = """
    CREATE OR REPLACE TRIGGER permanent BEFORE DELETE ON escalations_event
    FOR EACH ROW EXECUTE FUNCTION refuse_to_change_history();

    CREATE TRIGGER only_erasing BEFORE UPDATE ON escalations_event FOR EACH ROW
    WHEN ((
        OLD.seen <> NEW.seen
        AND to_jsonb(OLD) - 'seen' = to_jsonb(NEW) - 'seen'
        AND NEW.seen::jsonb = jsonb_set(OLD.seen::jsonb || '{"unmet": []}', '{verdict,explanation}', '"[erased]"')
    ) IS NOT TRUE)
    EXECUTE FUNCTION allow_only_erasing('text', 'data')
"""
NO_ERASING = """
    DROP TRIGGER only_erasing ON escalations_event;

    CREATE OR REPLACE TRIGGER permanent BEFORE UPDATE OR DELETE ON escalations_event
    FOR EACH ROW EXECUTE FUNCTION refuse_to_change_history()
"""


class Migration(migrations.Migration):
    dependencies = [("escalations", "0015_monitoring_index"), ("transactions", "0007_retention")]

    operations = [
        migrations.AddField(model_name="escalation", name="erased_at", field=models.DateTimeField(null=True)),
        migrations.RunSQL([ONLY_ERASING], [NO_ERASING]),
    ]
