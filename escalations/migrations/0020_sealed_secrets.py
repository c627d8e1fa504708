"""Seal escalations' callback URLs, and people's two-factor secrets, which django-allauth stores."""

from django.db import migrations

from loose_ends.core.encryption import seal, unseal
from loose_ends.core.sealed_columns import SECOND_FACTORS, SealedColumn


def rewriting(change):
    def rewrite(apps, schema_editor):
        for column in (SealedColumn("escalations_escalation", "sealed_callback_url"), *SECOND_FACTORS):
            column.rewrite(change)

    return rewrite


class Migration(migrations.Migration):
    dependencies = [
        ("escalations", "0019_rotas"),
        ("mfa", "0001_initial"),
        ("transactions", "0012_sealed_secrets"),
    ]

    operations = [
        migrations.RenameField("escalation", "callback_url", "sealed_callback_url"),
        migrations.RunPython(rewriting(seal), rewriting(unseal)),
    ]
