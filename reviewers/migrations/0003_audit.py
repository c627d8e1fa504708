import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("reviewers", "0002_unlogged_request_counts"),
        ("transactions", "0002_permanent_evidence"),
    ]

    operations = [
        migrations.CreateModel(
            name="Change",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                ("subject", models.TextField()),
                ("before", models.JSONField()),
                ("after", models.JSONField()),
                (
                    "actor",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "queue",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="reviewers.queue",
                    ),
                ),
            ],
        ),
        migrations.RunSQL(
            "CREATE TRIGGER permanent BEFORE UPDATE OR DELETE ON reviewers_change "
            "FOR EACH ROW EXECUTE FUNCTION refuse_to_change_history()",
            "DROP TRIGGER permanent ON reviewers_change",
        ),
    ]
