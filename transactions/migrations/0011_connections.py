from django.db import migrations, models

import transactions.fields

ONLY_ERASING = (
    "DROP TRIGGER permanent ON transactions_check; "
    "CREATE TRIGGER permanent BEFORE UPDATE OR DELETE ON transactions_check "
    "FOR EACH ROW EXECUTE FUNCTION allow_only_erasing('reference', 'detail'{})"
)


class Migration(migrations.Migration):
    dependencies = [
        ("transactions", "0010_held_names"),
    ]

    operations = [
        migrations.AddField(
            model_name="check",
            name="connection",
            field=models.TextField(db_default="", default=""),
        ),
        migrations.AddField(
            model_name="check",
            name="found",
            field=transactions.fields.ExactJSONField(null=True),
        ),
        migrations.AddField(
            model_name="check",
            name="link",
            field=models.TextField(db_default="", default=""),
        ),
        migrations.AddField(
            model_name="transaction",
            name="has_lookups",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.RunSQL([ONLY_ERASING.format(", 'link', 'found'")], [ONLY_ERASING.format("")]),
    ]
