from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("transactions", "0005_if_silent"),
    ]

    operations = [
        migrations.AddField(
            model_name="agent",
            name="old_secret_expires_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="agent",
            name="old_signing_secret",
            field=models.TextField(default=""),
        ),
        migrations.AddField(
            model_name="agenttoken",
            name="ending",
            field=models.TextField(default=""),
        ),
        migrations.AddField(
            model_name="agenttoken",
            name="expires_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="agenttoken",
            name="name",
            field=models.TextField(default=""),
        ),
    ]
