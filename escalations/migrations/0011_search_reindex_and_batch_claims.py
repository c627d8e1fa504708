from uuid import UUID

from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def ask_for_reindexing(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """Leave the work to the sweep, so that the migration takes no longer for a large table."""
    database = schema_editor.connection.alias
    escalations = apps.get_model("escalations", "Escalation").objects.using(database)
    if newest := escalations.order_by("-pk").values_list("pk", flat=True).first():
        reindexing = apps.get_model("escalations", "SearchReindex").objects.using(database)
        reindexing.create(before=UUID(int=newest.int + 1))


class Migration(migrations.Migration):
    dependencies = [("escalations", "0010_refresh_open_verdicts")]

    operations = [
        migrations.CreateModel(
            name="SearchReindex",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("before", models.UUIDField()),
            ],
        ),
        migrations.AddField(
            model_name="batchitem",
            name="took_claim",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.RunPython(ask_for_reindexing, migrations.RunPython.noop),
    ]
