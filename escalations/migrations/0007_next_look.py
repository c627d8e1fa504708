from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("escalations", "0006_notifications")]

    operations = [migrations.RenameField("escalation", "looked_at", "next_look_at")]
