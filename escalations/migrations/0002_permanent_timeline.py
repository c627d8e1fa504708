from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("escalations", "0001_initial"), ("transactions", "0002_permanent_evidence")]

    operations = [
        migrations.RunSQL(
            "CREATE TRIGGER permanent BEFORE UPDATE OR DELETE ON escalations_event "
            "FOR EACH ROW EXECUTE FUNCTION refuse_to_change_history()",
            "DROP TRIGGER permanent ON escalations_event",
        )
    ]
