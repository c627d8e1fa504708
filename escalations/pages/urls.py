from django.urls import include, path

from escalations.pages import (
    checking,
    deciding,
    escalation,
    handling,
    inbox,
    mentions,
    passing,
    related,
    whole,
)

_escalation = [
    path("changes", escalation.escalation_changes, name="escalation_changes"),
    path("related", related.related, name="related"),
    path("follow", inbox.follow, name="follow"),
    path("timeline", escalation.timeline_fragment, name="timeline"),
    path("steps/<int:step_id>", escalation.step_fragment, name="step"),
    path("whole/<slug:kind>", whole.whole_record, name="whole"),
    path("whole/<slug:kind>/<int:record_id>", whole.whole_record, name="whole"),
    path("decide/<slug:kind>", deciding.decide, name="decide"),
    path("check", checking.record_check, name="record_check"),
    path("claim", handling.claim, name="claim"),
    path("release", handling.release, name="release"),
    path("transfer", passing.transfer, name="transfer"),
    path("assign", passing.assign, name="assign"),
    path("hold", passing.hold, name="hold"),
    path("wake", handling.end_hold, name="end_hold"),
    path("notes", handling.add_note, name="add_note"),
    path("mentions", mentions.people_to_mention, name="mentions"),
    path("close", handling.close_by_hand, name="close"),
    path("renew", handling.renew_authority, name="renew"),
]

urlpatterns = [
    path("", inbox.inbox, name="inbox"),
    path("changes", inbox.inbox_changes, name="inbox_changes"),
    path("suggestions", inbox.suggestions, name="suggestions"),
    path("views", inbox.save_view, name="save_view"),
    path("escalations/<uuid:escalation_id>", escalation.escalation_page, name="escalation"),
    path("escalations/<uuid:escalation_id>/", include(_escalation)),
    path("remediations/<uuid:remediation_id>/approve", deciding.approve, name="approve"),
    path("remediations/<uuid:remediation_id>/cancel", deciding.cancel, name="cancel"),
]
