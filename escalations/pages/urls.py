from django.urls import include, path

from escalations.pages import worker_banner
from escalations.pages.detail import full_record, mentions, related
from escalations.pages.detail import views as escalation
from escalations.pages.dialogs import claim_note_close, decide, erase, feedback, manual_check, transfer_hold
from escalations.pages.inbox import views as inbox
from escalations.pages.recurring import handoff_quality
from escalations.pages.recurring import views as recurring

_escalation = [
    path("changes", escalation.escalation_changes, name="escalation_changes"),
    path("related", related.related, name="related"),
    path("follow", inbox.follow, name="follow"),
    path("timeline", escalation.timeline_fragment, name="timeline"),
    path("steps/<int:step_id>", escalation.step_fragment, name="step"),
    path("whole/<slug:kind>", full_record.whole_record, name="whole"),
    path("whole/<slug:kind>/<int:record_id>", full_record.whole_record, name="whole"),
    path("decide/<slug:kind>", decide.decide, name="decide"),
    path("check", manual_check.record_check, name="record_check"),
    path(
        "steps/<int:step_id>/checks/<int:number>/withdraw", manual_check.withdraw_check, name="withdraw_check"
    ),
    path("claim", claim_note_close.claim, name="claim"),
    path("release", claim_note_close.release, name="release"),
    path("transfer", transfer_hold.transfer, name="transfer"),
    path("assign", transfer_hold.assign, name="assign"),
    path("hold", transfer_hold.hold, name="hold"),
    path("wake", claim_note_close.end_hold, name="end_hold"),
    path("patterns", feedback.correct_pattern, name="correct_pattern"),
    path("stopped", feedback.judge_stop, name="judge_stop"),
    path("notes", claim_note_close.add_note, name="add_note"),
    path("mentions", mentions.people_to_mention, name="mentions"),
    path("close", claim_note_close.close_by_hand, name="close"),
    path("renew", claim_note_close.renew_authority, name="renew"),
    path("erase", erase.erase, name="erase"),
]

urlpatterns = [
    path("", inbox.inbox, name="inbox"),
    path("", include("escalations.pages.reports.urls")),
    path("changes", inbox.inbox_changes, name="inbox_changes"),
    path("outage", worker_banner.banner, name="outage"),
    path("suggestions", inbox.suggestions, name="suggestions"),
    path("views", inbox.save_view, name="save_view"),
    path("recurring", recurring.failures_page, name="recurring"),
    path("recurring/<uuid:failure_id>", recurring.failure_page, name="recurring_failure"),
    path("recurring/<uuid:failure_id>/change", recurring.change, name="change_recurring"),
    path("recurring/<uuid:failure_id>/notes", recurring.add_note, name="add_recurring_note"),
    path("handoffs", handoff_quality.handoffs_page, name="handoffs"),
    path("escalations/<uuid:escalation_id>", escalation.escalation_page, name="escalation"),
    path("escalations/<uuid:escalation_id>/", include(_escalation)),
    path("", include("escalations.pages.storms.urls")),
    path("remediations/<uuid:remediation_id>/approve", decide.approve, name="approve"),
    path("remediations/<uuid:remediation_id>/cancel", decide.cancel, name="cancel"),
]
