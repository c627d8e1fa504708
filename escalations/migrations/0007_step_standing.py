from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("escalations", "0006_endings_by_hand")]

    operations = [
        migrations.AddField(
            model_name="escalation",
            name="step_standing",
            field=models.TextField(db_default="", default=""),
        ),
    ]
