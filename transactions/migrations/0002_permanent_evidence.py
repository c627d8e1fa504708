from django.db import migrations

REFUSE = """
    CREATE FUNCTION refuse_to_change_history() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        RAISE restrict_violation
            USING MESSAGE = 'History is only added to: ' || TG_TABLE_NAME || ' is permanent';
    END $$
"""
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
    dependencies = [("transactions", "0001_initial")]

    operations = [
        migrations.RunSQL([REFUSE], "DROP FUNCTION refuse_to_change_history"),
        migrations.RunSQL([ONLY_ERASING], "DROP FUNCTION allow_only_erasing"),
        *(
            migrations.RunSQL(
                f"CREATE TRIGGER permanent BEFORE UPDATE OR DELETE ON transactions_{table} "
                f"FOR EACH ROW EXECUTE FUNCTION allow_only_erasing({', '.join(map(repr, columns))})",
                f"DROP TRIGGER permanent ON transactions_{table}",
            )
            for table, columns in ERASABLE.items()
        ),
    ]
