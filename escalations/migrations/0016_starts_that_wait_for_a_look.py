from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("escalations", "0015_connections"),
    ]

    operations = [
        migrations.AddField(
            model_name="steplookup",
            name="is_holding_a_start",
            field=models.BooleanField(default=False),
        ),
    ]
