from typing import Any

from django.core.management import call_command
from django.db import migrations


def create_cache(apps: Any, schema_editor: Any) -> None:
    call_command("createcachetable", verbosity=0)


class Migration(migrations.Migration):
    dependencies = [("reviewers", "0001_initial"), ("transactions", "0002_permanent_evidence")]

    operations = [
        # Counting a request must not wait for the disk.
        migrations.RunSQL(
            "ALTER TABLE reviewers_requestcount SET UNLOGGED", "ALTER TABLE reviewers_requestcount SET LOGGED"
        ),
        migrations.RunSQL(
            "CREATE TRIGGER permanent BEFORE UPDATE OR DELETE ON reviewers_change "
            "FOR EACH ROW EXECUTE FUNCTION refuse_to_change_history()",
            "DROP TRIGGER permanent ON reviewers_change",
        ),
        migrations.RunPython(create_cache, migrations.RunPython.noop),
    ]
