from django.db import migrations

# The sweep then fills in `step_standing`, without which a list could call these verdicts safer than they are.
MARK_AS_DUE = """
    UPDATE escalations_escalation SET verdict_changes_at = created_at
    WHERE state <> 'closed' AND step_standing = '' AND verdict_reason IN ('already_applied', 'proven_absent')
"""


class Migration(migrations.Migration):
    dependencies = [("escalations", "0009_no_searches_in_the_audit")]

    operations = [migrations.RunSQL([MARK_AS_DUE], migrations.RunSQL.noop)]
