import django.db.models.functions.comparison
from django.conf import settings
from django.db import migrations, models

import transactions.fields


class Migration(migrations.Migration):
    dependencies = [
        ("escalations", "0023_indexes_for_an_outage"),
        ("reviewers", "0004_sessions_and_token_limits"),
        ("transactions", "0012_sealed_secrets"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="escalation",
            name="inbox_by_amount",
        ),
        migrations.AddIndex(
            model_name="escalation",
            index=models.Index(
                django.db.models.functions.comparison.Coalesce(
                    django.db.models.functions.comparison.NullIf("amount_currency", models.Value("")),
                    models.Value("ZZZZZZZZZZZ"),
                    output_field=models.TextField(),
                ),
                django.db.models.functions.comparison.Coalesce(
                    models.Func("amount_value", template="-%(expressions)s"),
                    models.Value(0),
                    output_field=transactions.fields.ExactDecimalField(),
                ),
                models.F("id"),
                condition=models.Q(("state", "closed"), _negated=True),
                include=("queue", "assignee", "amount_currency", "amount_value"),
                name="inbox_by_amount",
            ),
        ),
    ]
