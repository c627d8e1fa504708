from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("escalations", "0005_what_needs_approval")]

    operations = [
        migrations.AddField(
            model_name="escalation",
            name="step_standing",
            field=models.TextField(db_default="", default=""),
        ),
    ]
