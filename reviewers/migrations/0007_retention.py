from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("reviewers", "0006_people"),
    ]

    operations = [
        migrations.AddField(
            model_name="queue",
            name="retention_days",
            field=models.PositiveIntegerField(db_default=0, default=0),
        ),
    ]
