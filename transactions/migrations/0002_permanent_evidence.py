from django.db import migrations

REFUSE = """
    CREATE FUNCTION refuse_to_change_history() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        RAISE restrict_violation
            USING MESSAGE = 'History is only added to: ' || TG_TABLE_NAME || ' is permanent';
    END $$
"""


class Migration(migrations.Migration):
    dependencies = [("transactions", "0001_initial")]

    operations = [
        migrations.RunSQL([REFUSE], "DROP FUNCTION refuse_to_change_history"),
        *(
            migrations.RunSQL(
                f"CREATE TRIGGER permanent BEFORE UPDATE OR DELETE ON transactions_{table} "
                "FOR EACH ROW EXECUTE FUNCTION refuse_to_change_history()",
                f"DROP TRIGGER permanent ON transactions_{table}",
            )
            for table in ("start", "attempt", "check", "observation")
        ),
    ]
