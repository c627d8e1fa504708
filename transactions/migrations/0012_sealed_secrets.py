"""Seal agents' signing secrets and callback URLs. `loose-ends migrate` first makes sure of the secret key.

The columns are renamed, so that a process of an earlier version fails instead of signing with a sealed value.
"""

from django.db import migrations, models

from loose_ends.core.encryption import seal, unseal
from loose_ends.core.sealed_columns import SealedColumn

FIELDS = ("callback_url", "signing_secret", "old_signing_secret")


def rewriting(change):
    def rewrite(apps, schema_editor):
        for name in FIELDS:
            SealedColumn("transactions_agent", f"sealed_{name}").rewrite(change)

    return rewrite


def opened(sealed):
    if (text := unseal(sealed)) is None:
        raise ValueError("An agent's secret is sealed under another secret key.")
    return text


class Migration(migrations.Migration):
    dependencies = [("transactions", "0011_connections")]

    operations = [
        migrations.CreateModel(
            name="InputKey",
            fields=[
                ("id", models.CharField(max_length=8, primary_key=True, serialize=False)),
                ("sealed_key", models.TextField()),
            ],
        ),
        migrations.RemoveConstraint(model_name="agent", name="push_needs_callback"),
        *(migrations.RenameField("agent", name, f"sealed_{name}") for name in FIELDS),
        migrations.AddConstraint(
            model_name="agent",
            constraint=models.CheckConstraint(
                condition=models.Q(push=False) | ~models.Q(sealed_callback_url=""), name="push_needs_callback"
            ),
        ),
        migrations.RunPython(rewriting(seal), rewriting(opened)),
    ]
