from django.db import migrations, models

# The trigger's arguments name the columns that hold people's and agents' words.
ONLY_ERASING = """
    CREATE FUNCTION allow_only_erasing() RETURNS trigger LANGUAGE plpgsql AS $$
    DECLARE
        was jsonb := to_jsonb(OLD);
        becomes jsonb := to_jsonb(NEW);
    BEGIN
        IF TG_OP = 'UPDATE' AND was - TG_ARGV = becomes - TG_ARGV AND NOT EXISTS (
            SELECT FROM unnest(TG_ARGV) AS name
            WHERE becomes -> name <> was -> name
            AND becomes ->> name NOT IN ('', '{}', '[erased]', '"[erased]"', '"[erased: another value]"')
        ) THEN
            RETURN NEW;
        END IF;
        RAISE restrict_violation
            USING MESSAGE = 'History is only added to: ' || TG_TABLE_NAME || ' is permanent';
    END $$
"""
ERASABLE = {
    "start": ["edits"],
    "attempt": ["input", "error", "response"],
    "check": ["reference", "detail"],
    "observation": ["value"],
}


class Migration(migrations.Migration):
    dependencies = [
        ("transactions", "0006_people"),
    ]

    operations = [
        migrations.AddField(
            model_name="expectation",
            name="erased",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="step",
            name="erased",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="step",
            name="restored_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="transaction",
            name="erased_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="transaction",
            name="kept_in",
            field=models.BigIntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="transaction",
            name="kept_since",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddIndex(
            model_name="transaction",
            index=models.Index(
                condition=models.Q(("kept_since__isnull", False)),
                fields=["kept_in", "kept_since"],
                name="transactions_to_erase",
            ),
        ),
        migrations.RunSQL([ONLY_ERASING], "DROP FUNCTION allow_only_erasing"),
        *(
            migrations.RunSQL(
                f"CREATE OR REPLACE TRIGGER permanent BEFORE UPDATE OR DELETE ON transactions_{table} "
                f"FOR EACH ROW EXECUTE FUNCTION allow_only_erasing({', '.join(map(repr, columns))})",
                f"CREATE OR REPLACE TRIGGER permanent BEFORE UPDATE OR DELETE ON transactions_{table} "
                "FOR EACH ROW EXECUTE FUNCTION refuse_to_change_history()",
            )
            for table, columns in ERASABLE.items()
        ),
    ]
