import django.db.models.deletion
from django.db import migrations, models

import escalations.models.ids


class Migration(migrations.Migration):
    dependencies = [
        ("escalations", "0008_guidance"),
        ("transactions", "0006_people"),
    ]

    operations = [
        migrations.CreateModel(
            name="CallbackTest",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=escalations.models.ids.new_id, primary_key=True, serialize=False
                    ),
                ),
                ("created_at", models.DateTimeField()),
                ("sent_at", models.DateTimeField(null=True)),
                ("status", models.IntegerField(null=True)),
                ("error", models.TextField(default="")),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="callback_tests",
                        to="transactions.agent",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("sent_at", None)),
                        fields=["created_at"],
                        name="callback_tests_unsent",
                    )
                ],
            },
        ),
    ]
