from django.db import migrations

# The search came first among an export's filters, and these could follow it.
LATER_FILTERS = (
    "queue|state|verdict|severity|outcome|workflow|agent|assignee|cause|group|part|currency|min_amount"
    "|max_amount|older_than|newer_than|from|to|closed_from|closed_to|open_on|system|pattern|remediation|late"
    "|missed|closed|claimed|ever_claimed|failure|unreconciled|retry_unneeded|needs_sign_off|sample"
)
SEARCH = "^(list: Search, )?q: "
# A pasted search can itself look like "to: Kim Lee", so only the names of the later filters are kept.
REMOVE_SEARCHES = f"""
    UPDATE reviewers_change SET after = jsonb_set(after, '{{filters}}', to_jsonb(
        substring(after ->> 'filters' FROM '^((?:list: Search, )?q: )') || '(not kept)' || coalesce((
            SELECT string_agg(', ' || found[1] || ': (not kept)', '')
            FROM regexp_matches(after ->> 'filters', ', ({LATER_FILTERS}): ', 'g') found
        ), '')
    ))
    WHERE subject LIKE 'export %' AND after ->> 'filters' ~ '{SEARCH}'
"""


class Migration(migrations.Migration):
    """Remove the search text that 0.1.0 stored with each export, because erasing a case cannot reach it."""

    dependencies = [("escalations", "0008_closings_in_question"), ("reviewers", "0002_special_tables")]

    operations = [
        migrations.RunSQL(
            [
                "ALTER TABLE reviewers_change DISABLE TRIGGER permanent",
                REMOVE_SEARCHES,
                "SET CONSTRAINTS ALL IMMEDIATE",
                "ALTER TABLE reviewers_change ENABLE TRIGGER permanent",
            ],
            migrations.RunSQL.noop,
        )
    ]
