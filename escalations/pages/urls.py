"""The URLs of all pages except those for settings and signing in."""

from django.urls import include, path

from escalations.pages import held_names, worker_banner
from escalations.pages.detail import full_record, mentions, related
from escalations.pages.detail.decided import follow
from escalations.pages.detail.views import (
    escalation_changes,
    escalation_page,
    step_fragment,
    timeline_fragment,
)
from escalations.pages.dialogs import (
    claim_note_close,
    decide,
    erase,
    feedback,
    manual_check,
    proposals,
    transfer_hold,
)
from escalations.pages.inbox.saved_views import save_view
from escalations.pages.inbox.views import inbox, inbox_changes, suggestions
from escalations.pages.recurring import handoff_quality
from escalations.pages.recurring.views import add_note, change, failure_page, failures_page

_escalation = [
    path("changes", escalation_changes, name="escalation_changes"),
    path("related", related.related, name="related"),
    path("follow", follow, name="follow"),
    path("timeline", timeline_fragment, name="timeline"),
    path("steps/<int:step_id>", step_fragment, name="step"),
    path("whole/<slug:kind>", full_record.whole_record, name="whole"),
    path("whole/<slug:kind>/<int:record_id>", full_record.whole_record, name="whole"),
    path("decide/<slug:kind>", decide.decide, name="decide"),
    path("check", manual_check.record_check, name="record_check"),
    path(
        "steps/<int:step_id>/checks/<int:number>/withdraw", manual_check.withdraw_check, name="withdraw_check"
    ),
    path("claim", claim_note_close.claim, name="claim"),
    path("release", claim_note_close.release, name="release"),
    path("transfer", transfer_hold.TransferDialog.as_view(), name="transfer"),
    path("assign", transfer_hold.AssignDialog.as_view(), name="assign"),
    path("hold", transfer_hold.HoldDialog.as_view(), name="hold"),
    path("wake", claim_note_close.end_hold, name="end_hold"),
    path("patterns", feedback.PatternDialog.as_view(), name="correct_pattern"),
    path("stopped", feedback.judge_stop, name="judge_stop"),
    path("notes", claim_note_close.add_note, name="add_note"),
    path("mentions", mentions.people_to_mention, name="mentions"),
    path("close", claim_note_close.CloseDialog.as_view(), name="close"),
    path("renew", claim_note_close.RenewDialog.as_view(), name="renew"),
    path("erase", erase.EraseDialog.as_view(), name="erase"),
]

urlpatterns = [
    path("", inbox, name="inbox"),
    path("", include("escalations.pages.reports.urls")),
    path("changes", inbox_changes, name="inbox_changes"),
    path("outage", worker_banner.banner, name="outage"),
    path("suggestions", suggestions, name="suggestions"),
    path("views", save_view, name="save_view"),
    path("recurring", failures_page, name="recurring"),
    path("recurring/<uuid:failure_id>", failure_page, name="recurring_failure"),
    path("recurring/<uuid:failure_id>/change", change, name="change_recurring"),
    path("recurring/<uuid:failure_id>/notes", add_note, name="add_recurring_note"),
    path("handoffs", handoff_quality.handoffs_page, name="handoffs"),
    path("held-names", held_names.held_names_page, name="held_names"),
    path("held-names/<uuid:name_id>/release", held_names.release_dialog, name="release_name"),
    path("escalations/<uuid:escalation_id>", escalation_page, name="escalation"),
    path("escalations/<uuid:escalation_id>/", include(_escalation)),
    path("", include("escalations.pages.storms.urls")),
    path("remediations/<uuid:remediation_id>/approve", proposals.approve, name="approve"),
    path("remediations/<uuid:remediation_id>/decline", proposals.decline, name="decline"),
    path("remediations/<uuid:remediation_id>/cancel", proposals.cancel, name="cancel"),
]
