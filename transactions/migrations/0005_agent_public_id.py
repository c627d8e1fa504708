from typing import Any

from django.db import migrations, models

import transactions.models
from loose_ends_client.identity import fingerprint


def name_after_first_token(apps: Any, schema_editor: Any) -> None:
    """A client that still has that token can then work its id out while the server is out of reach.

    It also makes the id the same each time that a backup from before this migration is restored.
    """
    for agent in apps.get_model("transactions", "Agent").objects.all():
        first = agent.tokens.order_by("pk").first()
        agent.public_id = fingerprint(first.digest) if first else transactions.models.new_public_id()
        agent.save(update_fields=["public_id"])


class Migration(migrations.Migration):
    dependencies = [("transactions", "0004_approved_writes_and_withdrawn_checks")]

    operations = [
        migrations.AddField(
            model_name="agent",
            name="public_id",
            field=models.CharField(default=transactions.models.new_public_id, max_length=16),
        ),
        migrations.RunPython(name_after_first_token, migrations.RunPython.noop),
    ]
