from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("reviewers", "0001_initial")]

    # Counting a request must not wait for the disk.
    operations = [
        migrations.RunSQL(
            "ALTER TABLE reviewers_requestcount SET UNLOGGED", "ALTER TABLE reviewers_requestcount SET LOGGED"
        )
    ]
